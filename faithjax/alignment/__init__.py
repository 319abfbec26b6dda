"""Word alignment in NumPy: scores to links, link formats, and alignment error rate."""
