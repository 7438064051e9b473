"""From what a user typed to a request for a translation or a sentiment run."""

import os
from pathlib import Path
from typing import Any

from lmduel.api.requests import Choice, unpublished
from lmduel.corpora.named import NAMED_BENCHMARKS
from lmduel.errors import InputError
from lmduel.harness.systems.runner import SystemRequest
from lmduel.tasks.benchmark import Benchmark
from lmduel.tasks.system import Task


def usual_suite(source: object, pair: str | None) -> str | None:
    """The task that a run without a suite or rows must mean, if any."""
    if pair:
        return "translation"
    for task, named in NAMED_BENCHMARKS.items():
        if isinstance(source, str) and source == named.name and not Path(source).exists():
            return task
    return None


def make_task_request(
    task: Task, source: object, choice: Choice, options: dict[str, Any], time_budget: float | None
) -> SystemRequest:
    suite, earlier, named = choice.suite, choice.earlier, NAMED_BENCHMARKS[task].name
    repeated = earlier if source is None else None
    given = {key: value for key, value in options.items() if value is not None}
    options = (repeated.corpus.options if repeated else suite.text) | given
    if isinstance(source, str) and source == named and Path(named).is_dir():
        raise InputError(
            f"{named} is both a folder here and a named corpus; write ./{named} for the folder, "
            "or leave it out for the other"
        )
    if source is None:
        source = earlier.corpus.name if earlier else suite.corpus or named
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{task} needs {named}, or a folder")
    name = os.fspath(source)
    if name == named and not isinstance(source, str):
        name = f"./{name}"
    benchmark = _benchmark_class(task)(name, name == named, options)
    if repeated and not given:
        facts, then = benchmark.facts, repeated.corpus
        if (facts.signature, facts.train_hash) != (then.signature, then.train_hash):
            raise InputError(
                f"{name} has changed since that run; to run on it as it is now, write "
                f"lmduel run {name} --suite ..."
            )
    if options.get("pair", "en-fr").lower() != "en-fr":
        suite = unpublished(suite)
    if earlier:
        time_budget = time_budget or earlier.time_budget
    return SystemRequest(benchmark, suite, time_budget=time_budget)


def _benchmark_class(task: Task) -> type[Benchmark]:
    """Imported late, since they need the extra."""
    if task == "translation":
        from lmduel.tasks.translation.parallel_text import ParallelText

        return ParallelText
    from lmduel.tasks.sentiment.domains import Domains

    return Domains
