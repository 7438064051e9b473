"""Where a model chooses between texts, an unknown word must cost what one word costs.

A model's `<unk>` usually stands for all the words outside its vocabulary. Given that whole
probability, any nonsense would be likelier than a rare word.
"""

import numpy as np

from lmduel.baselines.arpa.unknown import LOG_ONE_WORDS_SHARE, POSSIBLE_WORDS
from lmduel.corpora.tokens import UNK
from lmduel.model import Model


def log_share_of_one_word(model: Model) -> float:
    """What to add to the log-probability of `<unk>`: nothing where it is one rare word already."""
    probs = np.asarray(model.distribution(np.empty(0, np.int32)))
    known = probs[UNK + 1 :]
    rarest = max(known[known > 0].min(initial=1), 1 / POSSIBLE_WORDS)
    return 0.0 if probs[UNK] <= rarest * (1 + 1e-4) else LOG_ONE_WORDS_SHARE


def unknown_charge(model: Model) -> float:
    """What to add for an unknown word, unless the model's file has settled that."""
    return 0.0 if model.vocabulary.unknown_is == "as it stands" else log_share_of_one_word(model)
