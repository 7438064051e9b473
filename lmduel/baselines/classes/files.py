"""Word classes as text: a word and the name of its class on each line, as mkcls writes them."""

from pathlib import Path

import numpy as np

from lmduel._util.arrays import Ids
from lmduel._util.files import PathLike, write_text
from lmduel.corpora.sources import open_text
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError


def write_classes(classes: Ids, vocabulary: Vocabulary, path: PathLike) -> None:
    pairs = zip(vocabulary.words, classes.tolist(), strict=True)
    write_text(path, "".join(f"{word}\t{number}\n" for word, number in pairs))


def read_classes(path: Path, vocabulary: Vocabulary) -> Ids:
    """A label for each word of the vocabulary, or -1 where the file has none."""
    labels = np.full(len(vocabulary), -1, np.int32)
    names: dict[str, int] = {}
    with open_text(path, "utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.split()):
                continue
            if len(fields) != 2:
                raise InputError(f"{path}, line {number}: expected a word and its class")
            if (word := vocabulary.index.get(fields[0])) is not None:
                label = names.setdefault(fields[1], len(names))
                if labels[word] not in (-1, label):
                    raise InputError(f"{path}, line {number}: {fields[0]} has a class already")
                labels[word] = label
    if not names:
        raise InputError(f"{path} gives a class to no word of the text; the word must come first")
    return labels
