"""Train, fine-tune, evaluate and align, resumable by stage."""
