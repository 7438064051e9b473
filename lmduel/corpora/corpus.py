"""A corpus fixes the text that every row must pay for, and signs it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Ids
from lmduel._util.files import PathLike, write_text
from lmduel.corpora.documents import column_if_table
from lmduel.corpora.options import TextOptions
from lmduel.corpora.overlap import Passages, run_length_for
from lmduel.corpora.sources import Source
from lmduel.corpora.split_folders import SPLITS, require_outside
from lmduel.corpora.text import Text
from lmduel.corpora.tokens import Tokens
from lmduel.corpora.view import View
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.words import Words
from lmduel.errors import InputError


@dataclass(frozen=True, eq=False)
class Corpus:
    name: str
    protocol: str
    options: TextOptions
    vocabulary: Vocabulary  # of the corpus's own tokens
    texts: dict[str, Text] = field(default_factory=dict, repr=False)

    def with_texts(self, splits: dict[str, Tokens]) -> "Corpus":
        """With these splits added or replaced."""
        texts = {split: self.text_of(tokens) for split, tokens in splits.items()}
        return replace(self, texts=self.texts | texts)

    def text_of(self, tokens: Tokens) -> Text:
        return Text(self.vocabulary.tokenizer, self.vocabulary.as_written(tokens))

    def read(self, source: Source) -> Tokens:
        """Another text, under this corpus's options."""
        column = column_if_table(source, self.options.column)
        return self.vocabulary.tokenizer.read(source, self.options.encoding, column)

    @cached_property
    def view(self) -> View:
        """What a row sees that chooses nothing for itself."""
        is_capped = bool(self.options.vocab or self.options.max_vocab)
        return View(self.protocol, self.vocabulary, self.texts, is_capped=is_capped)

    @property
    def splits(self) -> dict[str, Ids]:
        return {split: self.view.events[split] for split in SPLITS}

    @property
    def other_tests(self) -> list[str]:
        """Each is among `texts` as "test NAME"."""
        return [split.removeprefix("test ") for split in self.texts if split not in SPLITS]

    @property
    def train(self) -> Ids:
        return self.view.events["train"]

    @property
    def valid(self) -> Ids:
        return self.view.events["valid"]

    @property
    def test(self) -> Ids:
        return self.view.events["test"]

    @property
    def signature(self) -> str:
        return self.view.signature

    @cached_property
    def text_signature(self) -> str:
        """`bytes-hash` of validation and test. Only bits per byte under equal ones compare."""
        valid, test = self.texts["valid"].measure, self.texts["test"].measure
        digest = hashlib.sha256((valid.digest + test.digest).encode()).hexdigest()
        return f"{valid.size + test.size}-{digest[:8]}"

    @cached_property
    def test_words(self) -> Words:
        return Words.of(self.texts["test"])

    @cached_property
    def train_hash(self) -> str:
        return self.view.hash_of("train")[:16]

    @property
    def unknown_rate(self) -> float:
        """The share of test events that are `<unk>`."""
        return self.view.unknown_rate()

    @property
    def overlap(self) -> float | None:
        """The share of test sentences that are also in the training text."""
        if self.vocabulary.eos < 0:
            return None
        length = run_length_for(self.texts["test"])
        train, test = (Passages(self.texts[split].tokens, length) for split in ("train", "test"))
        return test.within(train).lines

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
