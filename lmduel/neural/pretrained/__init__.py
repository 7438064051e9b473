"""Causal models from Hugging Face: `model.py` is the family, and the rest is how it is run."""
