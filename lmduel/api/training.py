"""Train one model on a whole text."""

from pathlib import Path
from typing import Any

import numpy as np

from lmduel import progress
from lmduel.api.language_model import LanguageModel, require_replaceable
from lmduel.api.requests import seed_list
from lmduel.api.run_folder import require_writable
from lmduel.baselines.arpa_reader import read_vocabulary
from lmduel.baselines.classes import ClassModel
from lmduel.baselines.imported import ArpaSettings
from lmduel.baselines.ngram import NgramModel
from lmduel.corpora.loading import is_named, load_corpus
from lmduel.corpora.options import TextOptions
from lmduel.corpora.own import cut_at_share, given_splits, require_outside
from lmduel.corpora.sources import Source, ending, is_path, name_of
from lmduel.corpora.tokens import EOS, UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.files import PathLike
from lmduel.harness.fitting import Fitter
from lmduel.harness.graph import Data, Graph
from lmduel.harness.runner import require_device
from lmduel.harness.spec import Spec, parse
from lmduel.harness.store import Store
from lmduel.model import Model

HELD_OUT, FEWEST_HELD_OUT = 0.05, 200


def train(
    spec: str,
    text: Source,
    out: PathLike | None = None,
    *,
    valid: Source | None = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> LanguageModel:
    """Fit a model, and save it if `out` is given. `options` are the text options."""
    parsed = parse(spec)
    seed_list(seed, 1)
    require_device(device)
    if out is not None:
        _check_destination(Path(out), parsed, [text, valid])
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
    return model


def _check_destination(out: Path, spec: Spec, sources: list[Source | None]) -> None:
    require_replaceable(out)
    if not out.exists():
        require_writable(out.parent)
    for source in [*sources, *(path for one in spec.walk() for path in one.paths())]:
        require_outside(out, source)
    leaves = [one for one in spec.walk() if not one.is_mixture]
    for one in leaves:
        if one.family in ("kenlm", "scores"):
            raise InputError(f"{one.family} can be a row of a run, but cannot be trained or saved")
        if ending(out) == ".arpa" and not issubclass(one.model, NgramModel):
            raise InputError(
                f"ARPA holds only word n-gram models and their mixtures, not {one.family}; "
                "choose a name that does not end in .arpa"
            )
    if ending(out) == ".classes" and not issubclass(spec.model, ClassModel):
        raise InputError("only a class model has classes to write; train clusters:c=...")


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
