"""What a user asks for: specs, suites, and the families that they name."""
