"""All that the commands do, for Python. `lmduel` itself exports these names."""
