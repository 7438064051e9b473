"""A corpus fixes the events that every model must score, and signs them."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.files import PathLike, write_text
from lmduel._util.threads import spans
from lmduel.corpora.own import SPLITS, require_outside
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError


@dataclass(frozen=True, eq=False)
class Corpus:
    name: str
    protocol: str
    vocabulary: Vocabulary
    train: Ids = field(repr=False)
    valid: Ids = field(repr=False)
    test: Ids = field(repr=False)
    overlap: float | None = None  # the share of test sentences that are also in training

    def __post_init__(self) -> None:
        for split, ids in self.splits.items():
            if not np.any(ids != self.vocabulary.eos):
                raise InputError(
                    f"the {split} split of {self.name} is empty; a run needs enough lines for "
                    "training, validation and test"
                )
        if self.train.max() <= max(UNK, self.vocabulary.eos):
            raise InputError(
                f"every training word of {self.name} is unknown, so there is nothing to learn; "
                "use more text, --min-count 1, or --tokenizer chars for text without spaces"
            )

    @property
    def splits(self) -> dict[str, Ids]:
        return dict(zip(SPLITS, (self.train, self.valid, self.test), strict=True))

    @cached_property
    def signature(self) -> str:
        """`protocol/size-vocabulary/events`. Only figures with equal signatures compare."""
        words = _digest("\n".join(sorted(self.vocabulary.words)).encode())
        events = _digest((self.hash_of(self.valid) + self.hash_of(self.test)).encode())
        return f"{self.protocol}/{len(self.vocabulary)}-{words[:8]}/{events[:8]}"

    @cached_property
    def train_hash(self) -> str:
        return self.hash_of(self.train)[:16]

    def hash_of(self, ids: Ids) -> str:
        """Depends on the words, not on how the training text happened to number them."""
        digest = hashlib.sha256()
        for low, high in spans(0, len(ids), 1 << 20):
            digest.update(self._alphabetical_rank[ids[low:high]].data)
        return digest.hexdigest()

    @cached_property
    def _alphabetical_rank(self) -> Array:
        words = self.vocabulary.words
        return np.argsort(sorted(range(len(words)), key=words.__getitem__)).astype("<i4")

    @property
    def unknown_rate(self) -> float:
        """The share of test events that are `<unk>`."""
        return float(np.mean(self.test == UNK))

    def export(self, folder: PathLike) -> None:
        """Write vocab.txt, each split as text, and the scored splits an event to a line."""
        require_outside(folder, self.name)
        words = np.array(self.vocabulary.words, object)
        files = {"vocab.txt": "\n".join(words) + "\n"}
        for split, ids in self.splits.items():
            spelt = words[ids]
            if split != "train":
                files[f"events/{split}.txt"] = "\n".join(spelt) + "\n"
            spelt[ids == self.vocabulary.eos] = "\n"
            text = " ".join(spelt).replace(" \n", "\n").replace("\n ", "\n")
            files[f"{split}.txt"] = text if text.endswith("\n") else text + "\n"
        for name in files:
            if Path(folder, name).exists():
                raise InputError(f"{Path(folder, name)} exists already; export to a new folder")
        for name, text in files.items():
            write_text(Path(folder, name), text)


def signature_difference(ours: str, theirs: str) -> str:
    """Names the first thing that keeps two signatures from being compared."""
    parts = zip(
        ("protocols", "vocabularies", "scored events"),
        ours.split("/"),
        theirs.split("/"),
        strict=False,
    )
    differing = next((what for what, one, other in parts if one != other), "signatures")
    return f"the {differing} differ ({ours} against {theirs})"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
