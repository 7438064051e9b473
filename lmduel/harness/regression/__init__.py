"""The gate against a baseline, and history over commits."""
