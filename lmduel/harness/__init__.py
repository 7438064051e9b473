"""Specs, suites, running, the audit, stored results and regression checks."""
