"""A row made of log-probabilities that were computed elsewhere. It cannot be audited."""

import math
from pathlib import Path
from typing import Literal

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel.corpora.sources import open_text
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.model import Kind, Settings

NATS = {"e": 1.0, "2": math.log(2), "10": math.log(10)}  # in one unit of each base


class OutsideSettings(Settings):
    valid: Path
    test: Path
    base: Literal["e", "2", "10"] | None = None  # natural unless it is given
    kind: Kind = "neural"
    lines_alone: bool | None = None  # true vouches that each line was scored from nothing


def read_scores(settings: OutsideSettings, split: str, vocabulary: Vocabulary, ids: Ids) -> Floats:
    """From lines of an event and its log-probability, which must be the split's events."""
    path = getattr(settings, split)
    scores: list[float] = []
    events = [vocabulary.words[word] for word in ids.tolist()]
    with open_text(path, "utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.split()):
                continue
            try:
                word, score = fields[0], float(fields[1]) if len(fields) == 2 else math.nan
            except ValueError:
                score = math.nan
            if not -math.inf < score <= 1e-6:
                problem = "expected an event, then its log-probability: finite and at most 0"
                raise InputError(f"{path}, line {number}: {problem}")
            if len(scores) < len(events) and word != events[len(scores)]:
                raise InputError(
                    f"{path}, line {number}: the {split} split has {events[len(scores)]} here, not "
                    f"{word}; score the events that lmduel corpora --export writes"
                )
            scores.append(score)
    if len(scores) != len(events):
        raise InputError(f"{path} has {len(scores):,} scores for {len(events):,} {split} events")
    return np.array(scores) * NATS[settings.base or "e"]
