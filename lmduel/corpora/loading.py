"""From a name, a path or lines of text to a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Ids
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.named import NAMED
from lmduel.corpora.options import TextOptions
from lmduel.corpora.own import read_splits
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.tokens import Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError


def load_corpus(source: Source = "sotu", **choices: Any) -> Corpus:
    """Load a named corpus, or your own text. `choices` are the fields of `TextOptions`."""
    protocol, options, splits = read_corpus(source, **choices)
    counted = splits[0]
    if is_named(source) and NAMED[source].vocabulary_from_all_splits:
        counted = Tokens(counted.words, np.concatenate([s.ids for s in splits]), counted.lines)
    vocabulary = options.make_vocabulary(counted)
    return _corpus(name_of(source), protocol, vocabulary, splits)


def _corpus(name: str, protocol: str, vocabulary: Vocabulary, splits: list[Tokens]) -> Corpus:
    train, valid, test = map(vocabulary.events, splits)
    overlap = splits[2].share_also_in(splits[0]) if vocabulary.eos >= 0 else None
    return Corpus(name, protocol, vocabulary, train, valid, test, overlap)


def is_named(source: Source) -> TypeGuard[str]:
    return isinstance(source, str) and source in NAMED


def load_domains(sources: Sequence[Source], **choices: Any) -> list[Corpus]:
    """Corpora over one vocabulary, learned from all their training splits."""
    names = [name_of(source) for source in sources]
    if len(set(names)) < max(len(names), 2):
        raise InputError("give two or more different corpora")
    read = [read_corpus(source, **choices) for source in sources]
    options, trains = read[0][1], [splits[0] for _, _, splits in read]
    for name, (_, theirs, _) in zip(names, read, strict=True):
        if theirs.make_tokenizer() != options.make_tokenizer():
            raise InputError(
                f"{name} and {names[0]} are tokenised differently; "
                "set --tokenizer, --sentences and --lowercase for all"
            )
    words = list(dict.fromkeys(word for train in trains for word in train.words))
    every_word = Vocabulary(words)
    renumbered = [Tokens(words, every_word.lookup(t.words)[t.ids], t.lines) for t in trains]
    vocabulary = options.make_vocabulary(Tokens.join(words, renumbered))
    return [
        _corpus(name, protocol, vocabulary, splits)
        for name, (protocol, _, splits) in zip(names, read, strict=True)
    ]


def encode_test_set(source: Source, vocabulary: Vocabulary, choices: dict[str, Any]) -> Ids:
    """A whole file or folder, or a named corpus's test split, as another corpus's events."""
    if is_named(source):
        how = {key: getattr(vocabulary.tokenizer, key) for key in ("lowercase", "sentences")}
        ids = vocabulary.events(
            read_corpus(source, tokenizer=choices.get("tokenizer"), **how)[2][2]
        )
    else:
        ids = vocabulary.encode(source, choices.get("encoding", "utf-8"), choices.get("column"))
    if not len(ids):
        raise InputError(f"{name_of(source)} has no text")
    return ids


def read_corpus(source: Source, **choices: Any) -> tuple[str, TextOptions, list[Tokens]]:
    """The protocol's name, the options in force, and the three splits as tokens."""
    progress.report(f"reading {name_of(source)}")
    if is_named(source):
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
