"""Runs of translators and classifiers, on the store, schedule and results of any other run."""
