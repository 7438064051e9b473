"""Train one model on a whole text."""

from pathlib import Path
from typing import Any

import numpy as np

from lmduel._util import progress
from lmduel._util.files import PathLike
from lmduel.api.language_model import LanguageModel
from lmduel.api.model_files import require_suitable
from lmduel.api.requests import seed_list
from lmduel.baselines.arpa.imported import ArpaSettings
from lmduel.baselines.arpa.reader import read_vocabulary
from lmduel.corpora.loading import is_named, load_corpus
from lmduel.corpora.options import TextOptions
from lmduel.corpora.own import cut_at_share, given_splits, require_outside
from lmduel.corpora.sources import Source, is_path, name_of
from lmduel.corpora.tokens import EOS, UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.fitting import Fitter
from lmduel.harness.graph import Data, Graph
from lmduel.harness.runner import require_device
from lmduel.harness.specs.spec import Spec, parse
from lmduel.model import Model
from lmduel.neural.families import NeuralModel
from lmduel.reports.document import plot_format

HELD_OUT, FEWEST_HELD_OUT = 0.05, 200


def train(
    spec: str,
    text: Source,
    out: PathLike | None = None,
    *,
    valid: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    plot: PathLike | None = None,
    **options: Any,
) -> LanguageModel:
    """Fit a model, and save it if `out` is given. `options` are the text options.

    `plot` names a file for a network's training curves.
    """
    parsed = parse(spec)
    seed_list(seed, 1)
    require_device(device)
    if out is not None:
        _check_destination(Path(out), parsed, [text, valid])
    if plot is not None:
        plot_format(plot)
        if not any(issubclass(one.model, NeuralModel) for one in parsed.mixed()):
            raise InputError(f"--plot draws a network's training, and {spec} has no network")
    data, notes = _data(parsed, text, valid, options)
    row, fitter = Graph(data, device).row(parsed, seed), Fitter(data, Store.cache())
    models: dict[str, Model] = {}
    for node in row.walk():
        if node.key not in models:
            progress.report(f"fitting {node.spec.family}")
            models[node.key] = fitter.fit(node, [models[part.key] for part in node.parts])
            if node is not row:  # a mixture looks at these more than once
                models[node.key].remember(data.valid, models[node.key].log_probs(data.valid))
    model = LanguageModel(models[row.key])
    model.notes[:0] = notes
    if out is not None:
        model.save(out, reference=data.valid)
    if plot is not None:
        model.plot_training(plot)
    return model


def _check_destination(out: Path, spec: Spec, sources: list[Source | None]) -> None:
    for one in spec.walk():
        if one.family in ("kenlm", "scores"):
            raise InputError(f"{one.family} can be a row of a run, but cannot be trained or saved")
    require_suitable(out, (one.model for one in spec.mixed()))
    for source in [*sources, *(path for one in spec.walk() for path in one.paths())]:
        require_outside(out, source)


def _data(
    spec: Spec, text: Source, valid: Source | None, choices: dict[str, Any]
) -> tuple[Data, list[str]]:
    if is_named(text):
        corpus = load_corpus(text, **choices)
        held_out = corpus.valid if valid is None else corpus.vocabulary.encode(valid)
        return Data(corpus.vocabulary, corpus.train, held_out), []
    options = TextOptions(min_count=1).overridden(**choices)
    if options.model_fields_set & {"split", "shuffle"}:
        raise InputError("train uses the whole text; leave out --split and --shuffle")
    if is_path(text) and (splits := given_splits(Path(str(text)))):
        text, valid = splits[0], splits[1] if valid is None else valid
    progress.report(f"reading {name_of(text)}")
    tokens, _ = options.read(text)
    if np.count_nonzero(tokens.ids != EOS) < 2:
        raise InputError(f"{name_of(text)} has fewer than two words, so there is nothing to learn")
    leaves = [one.settings for one in spec.walk() if not one.is_mixture]
    files = [read_vocabulary(one.path) for one in leaves if isinstance(one, ArpaSettings)]
    only_files, vocabulary = len(files) == len(leaves), options.make_vocabulary(tokens)
    if files and not options.vocab:
        tokenizer = files[0].tokenizer if only_files else vocabulary.tokenizer
        if tokenizer != vocabulary.tokenizer:
            tokens, _ = tokenizer.read(options.documents(text))
        words = [word for one in ([] if only_files else [vocabulary]) + files for word in one.words]
        vocabulary = Vocabulary.of(words, tokenizer)
    events, notes = vocabulary.events(tokens), []
    if not only_files and events.max() <= max(UNK, vocabulary.eos):
        raise InputError(f"every word of {name_of(text)} is unknown, so there is nothing to learn")
    if valid is not None:
        held_out = vocabulary.encode(valid, options.encoding, options.column)
        if not len(held_out):
            raise InputError(f"{name_of(valid)} has no text")
    elif only_files:
        held_out = events
    elif any(one.needs_valid for one in spec.walk()) and HELD_OUT * len(events) >= FEWEST_HELD_OUT:
        events, held_out = map(vocabulary.events, cut_at_share(tokens, 1 - HELD_OUT))
        notes.append(
            f"the last {len(held_out):,} events are held out for validation; --valid names others"
        )
    else:
        held_out = events[:0]
    return Data(vocabulary, events, held_out), notes
