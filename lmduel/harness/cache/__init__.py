"""Fits and scores on disk, and the keys that say when they still hold."""
