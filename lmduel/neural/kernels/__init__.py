"""Fast paths. The tests compare each with a plain version in torch."""
