"""The record, one sentence's results as plain JSON: its format, and reading it. It needs no JAX."""
