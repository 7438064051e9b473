"""The output layer that a network's settings ask for."""

from lmduel.neural.embedding import OUTPUT_EPSILON, Embedding
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.output.softmax import Softmax
from lmduel.neural.output.tree import TreeSoftmax
from lmduel.neural.settings import NeuralSettings


def output_layer(embedding: Embedding, width: int, settings: NeuralSettings) -> OutputLayer:
    """Tied, its word vectors are those of `embedding`; otherwise it has its own, `width` wide."""
    words = len(embedding.weight) - 1
    vectors = embedding if settings.tied else Embedding(words, width, epsilon=OUTPUT_EPSILON)
    if settings.softmax == "tree":
        return TreeSoftmax(words, vectors)
    return Softmax(words, vectors, settings.negatives if settings.softmax == "sampled" else None)
