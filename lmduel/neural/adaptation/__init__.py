"""Networks that adapt to the text they score: a neural cache, and dynamic evaluation."""
