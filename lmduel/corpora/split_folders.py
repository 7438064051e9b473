"""A folder that is laid out as splits, and which of its files are read."""

import re
from pathlib import Path

from lmduel._util.files import PathLike
from lmduel.corpora.folders import Listing, files_in, is_named_as_no_text, list_texts
from lmduel.corpora.sources import Source, ending, paths_of
from lmduel.errors import InputError

SPLITS = ("train", "valid", "test")
_SPLIT_NAME = re.compile(
    r"(?P<prefix>|.*?[._ -])"
    r"(?:(?P<train>train(?:ing)?)|(?P<valid>val|valid(?:ation)?|dev)|(?P<test>test(?:ing)?))"
    r"(?:$|[._-]| (?:set|data)\b)"
)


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
