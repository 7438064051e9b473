"""Stored results as tables, plots and pages. Nothing here touches a model."""
