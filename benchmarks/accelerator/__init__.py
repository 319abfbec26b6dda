"""Checks and timings for a GPU or TPU, with no network and no data."""
