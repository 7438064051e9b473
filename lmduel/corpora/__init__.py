"""Sources to text, and text to a row's tokens, vocabulary and spelling."""
