"""Translation: phrase tables against encoder-decoder networks, judged by BLEU."""
