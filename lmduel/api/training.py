"""Train one model on a whole text."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmduel._util import progress
from lmduel._util.files import PathLike
from lmduel._util.memory import memory_limit
from lmduel.api.language_model import LanguageModel
from lmduel.api.model_files import require_suitable
from lmduel.api.seeds import seed_list
from lmduel.baselines.arpa.imported import ArpaSettings
from lmduel.baselines.arpa.reader import read_vocabulary
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.loading import is_named, load_corpus, protocol_of
from lmduel.corpora.options import TextOptions
from lmduel.corpora.own import cut_at_share, given_splits, require_outside, training_part
from lmduel.corpora.sources import Source, is_path, name_of, paths_of
from lmduel.corpora.stored_text import StoredText
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS, UNK, Tokens
from lmduel.corpora.views import Views
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import WordCounts
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.environment import require_device
from lmduel.harness.fitting import fit_in_memory
from lmduel.harness.graph import Graph
from lmduel.harness.specs.registry import is_ours
from lmduel.harness.specs.spec import Spec, parse
from lmduel.harness.specs.user_files import forget_files
from lmduel.harness.time_budget import budget_seconds, least_share, share_text
from lmduel.harness.workers import shard_counters
from lmduel.neural.family import NeuralModel
from lmduel.reports.document import plot_format

HELD_OUT, FEWEST_HELD_OUT = 0.05, 200
_HELD_IN_MEMORY = (
    "--memory and --scheduler serve the counting of back-off smoothers; the text and the rest of "
    "this model were held in memory"
)


def train(
    spec: str,
    text: Source,
    out: PathLike | None = None,
    *,
    valid: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    time_budget: float | str | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    plot: PathLike | None = None,
    **options: Any,
) -> LanguageModel:
    """Fit a model, and save it if `out` is given. `options` are the text options.

    `plot` names a file for a network's training curves.
    """
    forget_files()
    parsed = parse(spec)
    kinds = [one.unadapted.model for one in parsed.mixed()]
    seed_list(seed, 1)
    require_device(device)
    budget, limit = budget_seconds(time_budget), memory_limit(memory)
    if out is not None:
        _check_destination(Path(out), parsed, [text, valid])
    if plot is not None:
        plot_format(plot)
        if not any(issubclass(kind, NeuralModel) for kind in kinds):
            raise InputError(f"--plot draws a network's training, and {spec} has no network")
    text, valid = _training_parts(text, valid)
    with shard_counters(scheduler) as workers:
        if _can_stream(parsed, text):
            model = LanguageModel(_fit_streamed(parsed, text, valid, options, limit, workers))
            notes, reference = list[str](), None
        else:
            views, notes = _views(parsed, text, valid, options)
            graph = Graph(views, device, time_budget=budget, memory=limit)
            row = graph.exported(parsed, graph.row(parsed, seed))
            with Store.opened(cached=True) as store:
                store.passing.update(row.passing_keys())
                model = LanguageModel(fit_in_memory(row, graph.data, store, workers))
            reference = graph.data[row.data].valid
            if limit or scheduler:
                notes.append(_HELD_IN_MEMORY)
    if (share := least_share(one.details for one in model.model.walk())) is not None:
        notes.append(f"the time budget cut a network short, at {share_text(share)}")
    model.notes[:0] = notes
    if out is not None:
        model.save(out, reference)
    if plot is not None:
        model.plot_training(plot)
    return model


def _check_destination(out: Path, spec: Spec, sources: list[Source | None]) -> None:
    if any(one.family == "kenlm" for one in spec.walk()):
        raise InputError("kenlm can be a row of a run, but cannot be trained or saved")
    require_suitable(out, (one.model for one in spec.mixed()))
    named = [path for one in spec.walk() for path in (*one.paths(), one.row.train)]
    for source in [*sources, *named]:
        require_outside(out, source)


def _training_parts(text: Source, valid: Source | None) -> tuple[Source, Source | None]:
    """Of a folder that has its own splits, only the first is learned from."""
    if is_named(text) or not (paths := paths_of(text)):
        return text, valid
    if is_path(text):
        given = given_splits(paths[0])
        return (given[0], given[1] if valid is None else valid) if given else (text, valid)
    if missing := [path for path in paths if str(path) != "-" and not path.exists()]:
        raise InputError(f"{missing[0]} is not a file or a folder")
    return list(map(training_part, paths)), valid


def _can_stream(spec: Spec, text: Source) -> bool:
    is_smoother = not spec.is_outside and issubclass(spec.model, Smoother)
    return is_smoother and is_ours(spec.family) and not spec.row.given() and not is_named(text)


def _fit_streamed(
    spec: Spec,
    source: Source,
    valid: Source | None,
    choices: dict[str, Any],
    memory: int | None,
    workers: Executor | None,
) -> Smoother:
    """Without ever holding the text."""
    options = _text_options(choices)
    tokenizer = options.make_tokenizer()
    batches = tokenizer.read_batches(source, options.encoding, options.column)
    text = StoredText.of(batches, has_sentences=tokenizer.sentences != "none")
    _require_words(text.counted, source)
    vocabulary = options.vocabulary_for(text.counted, tokenizer)
    _require_known_words(text.counted, vocabulary, source)
    if valid is not None:
        _validation(Corpus(name_of(source), protocol_of(tokenizer), options, vocabulary), valid)
    events = text.events(vocabulary)
    del text
    model = spec.model(vocabulary, spec.settings)
    assert isinstance(model, Smoother)
    model.settings.check(vocabulary, events)
    model.fit_within(events, memory, workers)
    return model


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


def _views(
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
