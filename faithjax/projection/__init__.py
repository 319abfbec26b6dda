"""Carrying tags and labelled spans from a text to its translation."""
