"""Our training loop by itself, without a run's reading, scoring and storing."""

import functools

import lmduel
from lmduel.harness.specs.spec import parse
from lmduel.model import Training
from lmduel.neural.training import Trainer

load_corpus = functools.cache(lmduel.load_corpus)


def new_trainer(spec, corpus, device="cpu"):
    """`corpus` has a vocabulary, and the ids `train` and `valid`."""
    parsed, data = parse(spec), Training(corpus.train, corpus.valid)
    network = parsed.model(corpus.vocabulary, parsed.settings).untrained(data).to(device)
    return Trainer(network, parsed.settings, data)
