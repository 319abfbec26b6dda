"""The public functions at the level of text. The commands call the same ones."""
