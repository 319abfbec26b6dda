"""Files that release 0.1.0 wrote, and what it offered. Every later release must keep to them."""
