"""Sentiment across domains: classifiers trained on one, and judged on the others."""
