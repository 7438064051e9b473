"""From a name, a path or lines of text to a corpus."""

from pathlib import Path
from typing import Any

import numpy as np

from lmduel import progress
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.named import NAMED
from lmduel.corpora.options import TextOptions
from lmduel.corpora.own import read_splits
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.tokens import Tokens
from lmduel.errors import InputError


def load_corpus(source: Source = "sotu", **choices: Any) -> Corpus:
    """Load a named corpus, or your own text. `choices` are the fields of `TextOptions`."""
    protocol, options, splits = read_corpus(source, **choices)
    counted = splits[0]
    if isinstance(source, str) and source in NAMED and NAMED[source].vocabulary_from_all_splits:
        counted = Tokens(counted.words, np.concatenate([s.ids for s in splits]), counted.lines)
    vocabulary = options.make_vocabulary(counted)
    return Corpus(name_of(source), protocol, vocabulary, *map(vocabulary.events, splits))


def read_corpus(source: Source, **choices: Any) -> tuple[str, TextOptions, list[Tokens]]:
    """The protocol's name, the options in force, and the three splits as tokens."""
    progress.report(f"reading {name_of(source)}")
    if isinstance(source, str) and source in NAMED:
        named = NAMED[source]
        options = named.options.overridden(**choices)
        if options.model_fields_set & {"split", "shuffle", "encoding", "column"}:
            raise InputError(
                f"{source} comes with its own files and splits; leave out --split, --shuffle, "
                f"--encoding and --column, or write ./{source} if you mean a path"
            )
        if options.vocab:
            options = options.model_copy(update={"min_count": None, "max_vocab": None})
        as_published = options.model_dump() == named.options.model_dump()
        return source if as_published else f"{source}-changed", options, named.read(options)
    if isinstance(source, str | Path) and source != "-" and not Path(source).exists():
        names = ", ".join(name for name in NAMED if ":" not in name)
        raise InputError(f"{source} is not a file, a folder or a named corpus ({names})")
    options = TextOptions().overridden(**choices)
    tokenizer = options.make_tokenizer()
    protocol = f"{tokenizer.name}{'-lower' * tokenizer.lowercase}-{tokenizer.sentences}"
    return protocol, options, read_splits(source, options)
