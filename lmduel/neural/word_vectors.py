"""A trained network's word embeddings, put to use. It needs no torch."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Floats, highest
from lmduel._util.files import PathLike, replacing
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError


@dataclass(frozen=True)
class WordVectors:
    vocabulary: Vocabulary
    vectors: Floats

    def _directions(self) -> Floats:
        return self.vectors / np.linalg.norm(self.vectors, axis=1, keepdims=True).clip(1e-30)

    def _id(self, word: str) -> int:
        word = word.lower() if self.vocabulary.tokenizer.lowercase else word
        if word not in self.vocabulary.index:
            raise InputError(f"{word} is not in the model's vocabulary")
        return self.vocabulary.index[word]

    def nearest(self, word: str, count: int) -> dict[str, float]:
        """By the cosine."""
        directions, asked = self._directions(), self._id(word)
        cosines = directions @ directions[asked]
        ranked = highest(cosines, count + 1)
        return {
            self.vocabulary.words[k]: float(cosines[k]) for k in ranked[ranked != asked][:count]
        }

    def write(self, path: PathLike) -> None:
        """In word2vec's text format."""
        if Path(path).is_file() and Path(path).stat().st_size:
            with Path(path).open("rb") as old:
                if not re.fullmatch(rb"\d+ \d+\s*", old.readline(99)):
                    raise InputError(f"{path} exists and holds no vectors; choose another name")
        line = "%s" + " %.6g" * self.vectors.shape[1] + "\n"
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
            file.write("{} {}\n".format(*self.vectors.shape))
            for word, vector in zip(self.vocabulary.words, self.vectors, strict=True):
                file.write(line % (word, *vector.tolist()))

    def map_of(self, words: list[str]) -> tuple[list[float], list[float]]:
        """The words on the first two principal axes of their directions."""
        chosen = self._directions()[[self._id(word) for word in words]]
        left, spread, _ = np.linalg.svd(chosen - chosen.mean(axis=0), full_matrices=False)
        x, y = np.pad(left * spread, ((0, 0), (0, 2))).T[:2].tolist()
        return x, y
