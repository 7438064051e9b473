"""Translation and sentiment: contests like that of language models, with other measures."""
