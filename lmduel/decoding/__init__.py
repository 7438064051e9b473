"""A fitted model put to work: scoring text, sampling, beam search and n-best lists."""
