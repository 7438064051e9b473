"""Train one model on a whole text."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from lmduel._util.files import PathLike
from lmduel._util.memory import memory_limit
from lmduel._util.notebook import shows_progress
from lmduel.api.language_model import LanguageModel
from lmduel.api.model_files import require_suitable
from lmduel.api.seeds import seed_list
from lmduel.api.training_text import stored_events, training_parts, views_for
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.corpora.loading import is_named
from lmduel.corpora.sources import Source
from lmduel.corpora.split_folders import require_outside
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.dask_client import shard_counters
from lmduel.harness.environment import require_device
from lmduel.harness.fitting import fit_in_memory
from lmduel.harness.graph import Graph
from lmduel.harness.specs.registry import is_ours
from lmduel.harness.specs.spec import Spec, parse
from lmduel.harness.specs.user_files import forget_files
from lmduel.harness.time_budget import budget_seconds, least_share, share_text
from lmduel.neural.family import NeuralModel
from lmduel.reports.document import plot_format

_HELD_IN_MEMORY = (
    "--memory and --scheduler serve the counting of back-off smoothers; the text and the rest of "
    "this model were held in memory"
)


@shows_progress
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
    text, valid = training_parts(text, valid)
    with shard_counters(scheduler) as workers:
        if _can_stream(parsed, text):
            model = LanguageModel(_fit_streamed(parsed, text, valid, options, limit, workers))
            notes, reference = list[str](), None
        else:
            views, notes = views_for(parsed, text, valid, options)
            graph = Graph(views, device, time_budget=budget, memory=limit)
            row = graph.exported(parsed, graph.row(parsed, seed))
            with Store.opened(cached=Store.can_cache()) as store:
                store.transient.update(row.transient_keys())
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
    vocabulary, events = stored_events(source, valid, choices)
    model = spec.model(vocabulary, spec.settings)
    assert isinstance(model, Smoother)
    model.settings.check(vocabulary, events)
    model.fit_within(events, memory, workers)
    return model
