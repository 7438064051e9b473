"""Every model that is made of other models."""
