"""A user's file or folder as three splits."""

import re
from pathlib import Path

import numpy as np

from lmduel._util.files import PathLike
from lmduel.corpora.folders import Listing, files_in, is_named_as_no_text, list_texts
from lmduel.corpora.options import TextOptions
from lmduel.corpora.sources import Source, ending, is_path, name_of, paths_of
from lmduel.corpora.tokens import Tokens, ranges
from lmduel.errors import InputError

SPLITS = ("train", "valid", "test")
_SPLIT_NAME = re.compile(
    r"(?P<prefix>|.*?[._ -])"
    r"(?:(?P<train>train(?:ing)?)|(?P<valid>val|valid(?:ation)?|dev)|(?P<test>test(?:ing)?))"
    r"(?:$|[._-]| (?:set|data)\b)"
)
_LONG_LINE = 1000


def read_splits(source: Source, options: TextOptions) -> list[Tokens]:
    if is_path(source) and (given := given_splits(Path(str(source)))):
        if options.model_fields_set & {"split", "shuffle"}:
            raise InputError(f"{source} has its own splits; leave out --split and --shuffle")
        return [options.read(path) for path in given]
    tokens = options.read(source)
    if not len(tokens):
        raise InputError(f"{name_of(source)} has no text")
    if options.shuffle:
        tokens = _shuffled(tokens)
    train, valid, test = options.split
    head, rest = cut_at_share(tokens, train / (train + valid + test))
    return [head, *cut_at_share(rest, valid / (valid + test))]


def given_splits(folder: Path, language: str | None = None) -> list[Path] | None:
    """The train, valid and test entries of a folder, if that is how it is laid out.

    With `language`, of those whose names end in that code.
    """
    if not folder.is_dir():
        return None
    files = [file for file in files_in(folder) if not is_named_as_no_text(file)]
    if language:
        files = [file for file in files if file.parent == folder and ending(file) == f".{language}"]
    entries = sorted({folder / file.relative_to(folder).parts[0] for file in files})
    # Splits have one name apart from the word: ptb.train.txt and ptb.test.txt, but not acid_test.
    by_prefix: dict[str, dict[str, list[Path]]] = {}
    for entry in entries:
        if named := _SPLIT_NAME.match(entry.name.lower()):
            split = next(split for split in SPLITS if named[split])
            by_prefix.setdefault(named["prefix"], {s: [] for s in SPLITS})[split].append(entry)
    sets = [
        found
        for found in by_prefix.values()
        if found["train"] and (found["valid"] or found["test"])
    ]
    if not sets:
        return None
    for split in SPLITS:
        if len(paths := [path for found in sets for path in found[split]]) != 1:
            names = ", ".join(p.name for found in sets for some in found.values() for p in some)
            raise InputError(
                f"{folder} looks like a split corpus ({names}) but has {len(paths)} {split} "
                "files; it needs one each of train, valid and test, or other names"
            )
    return [sets[0][split][0] for split in SPLITS]


def are_splits(names: list[str]) -> bool:
    """Whether these files' names hold a training split and another."""
    found = [named for name in names if (named := _SPLIT_NAME.match(name.lower()))]
    return {bool(named["train"]) for named in found} == {True, False}


def training_part(path: Path) -> Path:
    return (given_splits(path) or [path])[0]


def list_files(folder: Path, encoding: str) -> Listing:
    """What a corpus reads of a folder, and all else that is in it."""
    parts = given_splits(folder) or [folder]
    read = [file for part in parts for file in list_texts(part, encoding).read]
    return Listing(read, sorted(set(files_in(folder)).difference(read)))


def require_outside(out: PathLike, source: Source | None) -> None:
    """Refuse an output that would be the text, or be read as part of it next time."""
    for text in (path for path in paths_of(source or []) if path.exists()):
        for read in given_splits(text) or [text]:
            if Path(out).resolve().is_relative_to(read.resolve()):
                raise InputError(f"{out} would become part of the input {text}; write elsewhere")


def cut_at_share(tokens: Tokens, share: float) -> tuple[Tokens, Tokens]:
    """Cut at the nearest line end, or inside a line that is too long to go to one side."""
    target = int(share * len(tokens))
    ends = np.r_[0, tokens.sentence_ends()]
    after = min(int(np.searchsorted(ends, target, side="right")), len(ends) - 1)
    low, high = int(ends[after - 1]), int(ends[after])
    if high - low > max(_LONG_LINE, len(tokens) // 100) and target + 1 < high:
        return tokens.cut(target)
    nearest = low if target - low <= high - target else high
    if len(ends) > 2:
        nearest = int(np.clip(nearest, ends[1], ends[-2]))
    return tokens.cut(nearest)


def _shuffled(tokens: Tokens) -> Tokens:
    """Whole documents, or the sentences of a single one, in an order that never changes."""
    sizes = np.unique(tokens.documents, return_counts=True)[1]
    if len(sizes) == 1:
        sizes = np.ones(sizes[0], np.int64)
    order = np.random.RandomState(0).permutation(len(sizes))  # this generator's stream is frozen
    return tokens.select(ranges((np.cumsum(sizes) - sizes)[order], sizes[order]))
