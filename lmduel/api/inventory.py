"""What there is: named corpora, the facts of one, and the cache."""

from pathlib import Path
from typing import Any

from lmduel._util.frames import DataFrame, Records, frame
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.loading import is_named
from lmduel.corpora.named import BROWN_GENRES, NAMED, NAMED_BENCHMARKS
from lmduel.corpora.split_folders import list_files
from lmduel.harness.cache.store import Store


def corpus_records() -> Records:
    listed = [
        {"name": k, "about": v.about, "terms": v.terms} for k, v in NAMED.items() if ":" not in k
    ]
    about = f"One of {', '.join(BROWN_GENRES)}"
    tasks = [one._asdict() for one in NAMED_BENCHMARKS.values()]
    return [*listed, {"name": "brown:GENRE", "about": about, "terms": NAMED["brown"].terms}, *tasks]


def list_corpora() -> DataFrame:
    return frame(corpus_records())


def describe_corpus(corpus: Corpus) -> dict[str, Any]:
    return {
        "signature": corpus.signature,
        "train_hash": corpus.train_hash,
        "vocabulary": len(corpus.vocabulary),
        **{f"{split}_tokens": len(ids) for split, ids in corpus.splits.items()},
        "unknown_rate": corpus.unknown_rate,
        "overlap": corpus.overlap,
        "text_signature": corpus.text_signature,
        **{f"{split}_bytes": corpus.texts[split].measure.size for split in corpus.splits},
        **_files(corpus),
    }


def _files(corpus: Corpus) -> dict[str, list[str]]:
    if is_named(corpus.name) or not Path(corpus.name).is_dir():
        return {}
    listing = list_files(Path(corpus.name), corpus.options.encoding)
    return {"files": list(map(str, listing.read)), "left_out": list(map(str, listing.left_out))}


def list_cache() -> DataFrame:
    return frame(Store.cache().listing())


def clear_cache() -> int:
    """Remove the cached rows, and return the bytes freed. Downloads and runs' own models stay."""
    return Store.cache().clear()
