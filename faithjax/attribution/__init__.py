"""Scores for how much each source position drove each target token."""
