"""From a name, a path or lines of text to a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from lmduel._util import progress
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.named import NAMED, NAMED_BENCHMARKS
from lmduel.corpora.options import TextOptions
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.split_folders import SPLITS
from lmduel.corpora.splitting import read_splits
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS, UNK, Tokens
from lmduel.errors import InputError


def load_corpus(source: Source = "sotu", **choices: Any) -> Corpus:
    """Load a named corpus, or your own text. `choices` are the fields of `TextOptions`."""
    protocol, options, splits = read_corpus(source, **choices)
    from_all_splits = is_named(source) and NAMED[source].vocabulary_from_all_splits
    counted = Tokens.pooled(splits) if from_all_splits else splits[0]
    vocabulary = options.make_vocabulary(counted, options.make_tokenizer())
    return _filled(Corpus(name_of(source), protocol, options, vocabulary), splits)


def _filled(corpus: Corpus, splits: list[Tokens]) -> Corpus:
    corpus = corpus.with_texts(dict(zip(SPLITS, splits, strict=True)))
    for split, ids in corpus.splits.items():
        if not np.any(ids != corpus.vocabulary.eos):
            raise InputError(
                f"the {split} split of {corpus.name} is empty; a run needs enough lines for "
                "training, validation and test"
            )
    if corpus.train.max() <= max(UNK, corpus.vocabulary.eos):
        raise InputError(
            f"every training word of {corpus.name} is unknown, so there is nothing to learn; "
            "use more text, --min-count 1, or --tokenizer chars for text without spaces"
        )
    return corpus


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
    vocabulary = options.make_vocabulary(Tokens.pooled(trains), options.make_tokenizer())
    return [
        _filled(Corpus(name, protocol, options, vocabulary), splits)
        for name, (protocol, _, splits) in zip(names, read, strict=True)
    ]


def read_test_set(source: Source, corpus: Corpus) -> Tokens:
    """A whole file or folder, or a named corpus's test split, under another corpus's options."""
    if is_named(source):
        tokenizer, options = corpus.vocabulary.tokenizer, corpus.options
        how = {key: getattr(tokenizer, key) for key in ("lowercase", "sentences")}
        how["language"] = options.language
        # Words are taken as the named corpus cuts them, unless another tokeniser was asked for.
        usual = NAMED[corpus.name].options if is_named(corpus.name) else TextOptions()
        is_asked_for = options.tokenizer != usual.tokenizer or options.verbatim
        cut_by = options.tokenizer if is_asked_for else None
        how |= {"tokenizer": cut_by, "verbatim": options.verbatim or None}
        _, _, (_, _, tokens) = read_corpus(source, **how)
    else:
        tokens = corpus.read(source)
    if not np.any(tokens.ids != EOS):
        raise InputError(f"{name_of(source)} has no text")
    return tokens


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
        if options.vocab or options.has_subwords:  # these come with their own vocabulary
            asked = {key: choices.get(key) for key in ("min_count", "max_vocab")}
            options = options.model_copy(update=asked)
        as_published = options.model_dump() == named.options.model_dump()
        return source if as_published else f"{source}-changed", options, named.read(options)
    if isinstance(source, str | Path) and source != "-" and not Path(source).exists():
        for task, named_data in NAMED_BENCHMARKS.items():
            if source == named_data.name:
                raise InputError(f"{source} is for {task} alone: lmduel run --suite {task}")
        names = ", ".join(name for name in NAMED if ":" not in name)
        raise InputError(f"{source} is not a file, a folder or a named corpus ({names})")
    options = TextOptions().overridden(**choices)
    return protocol_of(options.make_tokenizer()), options, read_splits(source, options)


def protocol_of(tokenizer: Tokenizer) -> str:
    if tokenizer.is_verbatim:
        return f"verbatim-{tokenizer.kind}"
    return f"{tokenizer.name}{'-lower' if tokenizer.lowercase else ''}-{tokenizer.sentences}"
