"""The one n-gram store, and what the models over it share."""
