"""Reading, tokenising, classifying and batching text."""
