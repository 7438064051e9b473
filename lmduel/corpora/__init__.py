"""Text to corpus: sources, tokenisers, vocabulary, splits and signature."""
