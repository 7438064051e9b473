"""Output layers: from a body's output to probabilities and gradients."""
