"""Word classes as text: written as mkcls does, and read as any clustering tool writes them."""

import re
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Ids
from lmduel._util.files import PathLike, write_text
from lmduel.corpora.characters import composed
from lmduel.corpora.sources import open_text
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError

_FIELD = re.compile(r"[^ \t\n]+")  # other spaces may be part of a word
_PROBABILITY = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# Each form of line, as an error names it, with its word and its class.
_FORMS = {
    "a word and its class": r"(?P<word>[^ ]+) (?P<name>[^ ]+)",
    "a Brown cluster's path, a word and its count": r"(?P<name>[01]+) (?P<word>[^ ]+) \d+",
    "a word, its class and its count": r"(?P<word>[^ ]+) (?P<name>\d+) \d+",
    "a class, a probability and one word": rf"(?P<name>[^ ]+)(?: {_PROBABILITY})? (?P<word>[^ ]+)",
}

Lines = dict[int, str]  # by number, with single spaces


def write_classes(classes: Ids, vocabulary: Vocabulary, path: PathLike) -> None:
    pairs = zip(vocabulary.words, classes.tolist(), strict=True)
    write_text(path, "".join(f"{word}\t{number}\n" for word, number in pairs))


def read_classes(path: Path, vocabulary: Vocabulary) -> Ids:
    """A label for each word of the vocabulary, or -1 where the file has none."""
    with open_text(path, "utf-8-sig") as file:
        spaced = (" ".join(_FIELD.findall(line)) for line in file)
        lines = {number: line for number, line in enumerate(spaced, 1) if line}
    form = _form_of(lines, vocabulary)
    pattern = re.compile(_FORMS[form], re.ASCII)
    labels = np.full(len(vocabulary), -1, np.int32)
    names: dict[str, int] = {}
    for number, line in lines.items():
        if not (found := pattern.fullmatch(line)):
            raise InputError(f"{path}, line {number}: expected {form}")
        spelt = found["word"] if found["word"] in vocabulary.index else composed(found["word"])
        if (word := vocabulary.index.get(spelt)) is not None:
            label = names.setdefault(found["name"], len(names))
            if labels[word] not in (-1, label):
                raise InputError(f"{path}, line {number}: {found['word']} has a class already")
            labels[word] = label
    if not names:
        raise InputError(f"{path} gives a class to no word of the text, if each line is {form}")
    return labels


def _form_of(lines: Lines, vocabulary: Vocabulary) -> str:
    """Classes and counts can look like words, but there are more different words than classes."""

    def evidence(form: str) -> tuple[bool, int, int]:
        pattern = re.compile(_FORMS[form], re.ASCII)
        matches = list(filter(None, map(pattern.fullmatch, lines.values())))
        words, names = ({match[part] for match in matches} for part in ("word", "name"))
        known = len(words & vocabulary.index.keys())
        is_plausible = known > 0 and 2 * len(matches) > len(lines) and len(words) >= len(names)
        return is_plausible, known, len(matches)

    return max(_FORMS, key=evidence)
