"""Hugging Face checkpoints as our Transformer, and back."""
