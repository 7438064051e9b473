"""The text that `train` learns from: its vocabulary, and what is held out of it."""

from dataclasses import replace
from typing import Any

from lmduel._util import progress
from lmduel._util.workspace import Readable
from lmduel.baselines.arpa.imported import ArpaSettings
from lmduel.baselines.arpa.reader import read_vocabulary
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.loading import is_named, load_corpus, protocol_of
from lmduel.corpora.options import TextOptions
from lmduel.corpora.sources import Source, is_path, name_of, paths_of
from lmduel.corpora.split_folders import given_splits, training_part
from lmduel.corpora.splitting import cut_at_share
from lmduel.corpora.stored_text import StoredText
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS, UNK, Tokens
from lmduel.corpora.views import Views
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import WordCounts
from lmduel.errors import InputError
from lmduel.harness.specs.spec import Spec

HELD_OUT, FEWEST_HELD_OUT = 0.05, 200


def training_parts(text: Source, valid: Source | None) -> tuple[Source, Source | None]:
    """Of a folder that has its own splits, only the first is learned from."""
    if is_named(text) or not (paths := paths_of(text)):
        return text, valid
    if is_path(text):
        given = given_splits(paths[0])
        return (given[0], given[1] if valid is None else valid) if given else (text, valid)
    if missing := [path for path in paths if str(path) != "-" and not path.exists()]:
        raise InputError(f"{missing[0]} is not a file or a folder")
    return list(map(training_part, paths)), valid


def stored_events(
    source: Source, valid: Source | None, choices: dict[str, Any]
) -> tuple[Vocabulary, Readable]:
    """For a model that needs no validation text. They wait on disk."""
    options = _text_options(choices)
    tokenizer = options.make_tokenizer()
    batches = tokenizer.read_batches(source, options.encoding, options.column)
    text = StoredText.of(batches, has_sentences=tokenizer.sentences != "none")
    _require_words(text.counted, source)
    vocabulary = options.vocabulary_for(text.counted, tokenizer)
    _require_known_words(text.counted, vocabulary, source)
    if valid is not None:
        _validation(Corpus(name_of(source), protocol_of(tokenizer), options, vocabulary), valid)
    return vocabulary, text.events(vocabulary)


def _text_options(choices: dict[str, Any]) -> TextOptions:
    options = TextOptions(min_count=1).overridden(**choices)
    if options.model_fields_set & {"split", "shuffle"}:
        raise InputError("train uses the whole text; leave out --split and --shuffle")
    return options


def _require_words(text: WordCounts, source: Source) -> None:
    if text.counts.sum() - text.counts[EOS] < 2:
        raise InputError(
            f"{name_of(source)} has fewer than two words, so there is nothing to learn"
        )


def _require_known_words(text: WordCounts, vocabulary: Vocabulary, source: Source) -> None:
    if vocabulary.match(text.words)[text.counts > 0].max() <= max(UNK, vocabulary.eos):
        raise InputError(
            f"every word of {name_of(source)} is unknown, so there is nothing to learn"
        )


def views_for(
    spec: Spec, text: Source, valid: Source | None, choices: dict[str, Any]
) -> tuple[Views, list[str]]:
    """Of a corpus with a training and a validation split, and notes on how they were made."""
    if is_named(text):
        corpus = load_corpus(text, **choices)
        held_out = corpus.texts["valid"].tokens if valid is None else _validation(corpus, valid)
        splits = {"train": corpus.texts["train"].tokens, "valid": held_out}
        return Views(replace(corpus, texts={}).with_texts(splits)), []
    options = _text_options(choices)
    files = [one.settings for one in spec.mixed() if isinstance(one.settings, ArpaSettings)]
    only_files = len(files) == len(spec.mixed())
    corpus, tokens = _read(text, options, files if only_files and not options.vocab else [])
    train, notes = tokens, []
    if valid is not None:
        held_out = _validation(corpus, valid)
    elif only_files:
        held_out = tokens
    elif any(one.needs_valid for one in spec.walk()) and HELD_OUT * len(tokens) >= FEWEST_HELD_OUT:
        train, held_out = cut_at_share(tokens, 1 - HELD_OUT)
        notes.append(
            f"the last {len(corpus.vocabulary.scored(held_out)):,} events are held out for "
            "validation; --valid names others"
        )
    else:
        held_out = tokens.cut(0)[0]
    corpus = corpus.with_texts({"train": train, "valid": held_out})
    if not only_files:
        _require_known_words(WordCounts.of(train.words, train.ids), corpus.vocabulary, text)
    return Views(corpus, None if train is tokens else corpus.text_of(tokens)), notes


def _read(text: Source, options: TextOptions, files: list[ArpaSettings]) -> tuple[Corpus, Tokens]:
    """Where ARPA files are all that is mixed, they give the tokeniser and the vocabulary."""
    progress.report(f"reading {name_of(text)}")
    theirs = [read_vocabulary(file.path) for file in files]
    tokenizer = _shared_tokenizer(files, theirs) if files else options.make_tokenizer()
    tokens = tokenizer.read(text, options.encoding, options.column)
    _require_words(counted := WordCounts.of(tokens.words, tokens.ids), text)
    if theirs:
        words = (word for one in theirs for word in one.words)
        vocabulary = Vocabulary.of(words, tokenizer).trained_on(counted)
    else:
        vocabulary = options.vocabulary_for(counted, tokenizer)
    return Corpus(name_of(text), protocol_of(tokenizer), options, vocabulary), tokens


def _shared_tokenizer(files: list[ArpaSettings], theirs: list[Vocabulary]) -> Tokenizer:
    """Another tool's file names none, and is taken to have the others' words."""
    named = {
        one.tokenizer
        for one in theirs
        if one.tokenizer.kind != "whitespace" or one.tokenizer.lowercase
    }
    kinds = {(one.kind, one.lowercase, one.definition, one.pieces) for one in named}
    are_words = all(one.kind in ("whitespace", "words", "news") and not one.pieces for one in named)
    if len(kinds) > 1 or (not are_words and len(named) < len({one.tokenizer for one in theirs})):
        paths = " and ".join(str(file.path) for file in files)
        raise InputError(f"a mixture's parts must share their tokens, but {paths} do not")
    return next(one.tokenizer for one in theirs if one.tokenizer in named or not named)


def _validation(corpus: Corpus, source: Source) -> Tokens:
    if not len(tokens := corpus.read(source)):
        raise InputError(f"{name_of(source)} has no text")
    return tokens
