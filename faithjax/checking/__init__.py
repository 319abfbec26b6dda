"""Finding hallucinations and omissions from links and log-probabilities."""
