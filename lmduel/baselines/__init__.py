"""Count-based models, as small files over one n-gram store."""
