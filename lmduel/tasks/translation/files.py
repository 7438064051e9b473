"""Where a parallel text's six files are: in a user's folder, or Multi30k's."""

import re
from pathlib import Path

from lmduel.corpora.download import Download
from lmduel.corpora.folders import files_in
from lmduel.corpora.sources import ending
from lmduel.corpora.split_folders import given_splits
from lmduel.errors import InputError

_MULTI30K = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok"
)
_MULTI30K_SPLITS = "train", "val", "test_2016_flickr"
_MULTI30K_HASHES = {
    "en": (
        "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
        "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
        "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
    ),
    "fr": (
        "8fa41bb718412bcb7c5dfa58603842810a01543eae86a51279f9886b901266e1",
        "b303e301aa21fe7822a846b2b3fb2d5a1121ec807cd5b1d006fb7b2b5507168a",
        "1463bd5960f9bfe098ec3cd752d3df0c49c84dc646fb518964a29232658cd836",
    ),
}
_LAYOUT = "for --pair en-fr it needs train.en, train.fr, valid.en, valid.fr, test.en and test.fr"


def multi30k_files(pair: str) -> dict[str, list[Path]]:
    """For the source and then the target language, the files of the three splits."""
    return {
        language: [
            Download(
                "multi30k", f"{_MULTI30K}/{split}.lc.norm.tok.{language}", f"sha256:{digest}"
            ).verified()
            for split, digest in zip(_MULTI30K_SPLITS, _MULTI30K_HASHES[language], strict=True)
        ]
        for language in _languages(pair, list(_MULTI30K_HASHES), "multi30k")
    }


def folder_files(folder: Path, pair: str | None) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is neither multi30k nor a folder; {_LAYOUT}")
    endings = {ending(file)[1:] for file in files_in(folder) if "train" in file.name.lower()}
    if len(present := sorted(filter(None, endings))) < 2:
        raise InputError(f"{folder} has no training text in two languages; {_LAYOUT}")
    if not pair:
        raise InputError(
            f"say which way to translate {folder}, as in --pair {'-'.join(present[:2])}"
        )
    found = {}
    for language in _languages(pair, present, str(folder)):
        if not (paths := given_splits(folder, language)):
            raise InputError(f"{folder} lacks valid.{language} and test.{language}")
        found[language] = paths
    return found


def _languages(pair: str, present: list[str], where: str) -> tuple[str, str]:
    """A code may have a hyphen of its own, as pt-br has."""
    wanted = pair.lower()
    ways = [(wanted[: at.start()], wanted[at.end() :]) for at in re.finditer("-", wanted)]
    if not ways:
        raise InputError(f"--pair {pair} must be a source and a target language, such as en-fr")
    source, target = max(ways, key=lambda way: sum(code in present for code in way))
    for code in (source, target):
        if code not in present:
            raise InputError(
                f"--pair {pair}: {where} has no language '{code}', only {', '.join(present)}"
            )
    if source == target:
        raise InputError(f"--pair {pair} must name two different languages")
    return source, target
