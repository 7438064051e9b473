"""Run a suite, and take a model out of it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lmduel._util import progress
from lmduel._util.files import PathLike, require_writable
from lmduel._util.memory import memory_limit
from lmduel._util.notebook import shows_progress
from lmduel.api import run_folder
from lmduel.api.finished_run import Run
from lmduel.api.language_model import LanguageModel
from lmduel.api.requests import choose_suite, make_request, read_rescoring
from lmduel.api.seeds import seed_list
from lmduel.api.systems import Classifier, Translator, exported_system
from lmduel.api.task_requests import make_task_request, usual_suite
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.named import NAMED
from lmduel.corpora.options import TextOptions
from lmduel.corpora.sources import Source
from lmduel.errors import InputError
from lmduel.harness.cache.store import Store
from lmduel.harness.results import CorpusMetadata, read_results, results_path
from lmduel.harness.runner import Runner
from lmduel.harness.schedule import CARRIES_ON
from lmduel.harness.specs.user_files import import_file
from lmduel.harness.systems.runner import SystemRunner
from lmduel.harness.time_budget import budget_seconds
from lmduel.tasks.benchmark import require_among


@shows_progress
def run(
    corpus: Source | Corpus | None = None,
    *,
    suite: PathLike | None = None,
    pair: str | None = None,
    models: Sequence[str] = (),
    out: PathLike | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    device: str = "auto",
    cache: bool = True,
    jobs: int = 1,
    scheduler: str | None = None,
    memory: str | int | None = None,
    tests: Sequence[PathLike] = (),
    nbest_valid: tuple[PathLike, PathLike] | None = None,
    nbest_test: tuple[PathLike, PathLike] | None = None,
    never_seen: bool = False,
    lines_alone: bool = False,
    time_budget: float | str | None = None,
    accuracy: bool = False,
    verify: bool = False,
    overwrite: bool = False,
    **text: Any,
) -> Run:
    """Fit and score every row, and write the run's folder. `text` holds the text options.

    A row that fails is marked in the results. Ctrl-C writes the finished rows before it is raised.
    """
    limit = memory_limit(memory)
    if suite is None and not models:
        suite = usual_suite(corpus, pair)
    choice, budget = choose_suite(suite, models, never_seen), budget_seconds(time_budget)
    how: dict[str, Any] = {
        "seeds": seed_list(seed, seeds, choice.earlier.seeds if choice.earlier else [0]),
        "device": device,
        "jobs": 1 if scheduler else jobs,
    }
    if task := choice.suite.task():
        _require_none(
            task,
            memory=memory,
            test=tests,
            nbest_valid=nbest_valid,
            nbest_test=nbest_test,
            never_seen=choice.suite.never_seen,
            lines_alone=lines_alone,
            accuracy=accuracy,
            verify=verify,
        )
        asked = make_task_request(task, corpus, choice, text | {"pair": pair}, budget)
        return _carry_out(
            partial(SystemRunner, replace(asked, **how)), out, cache, scheduler, overwrite
        )
    if pair:
        raise InputError("--pair is for translation; add --suite translation")
    request = make_request(corpus, choice, tests, text, lines_alone, budget)
    request = replace(
        request,
        **how,
        accuracy=accuracy or request.accuracy,
        verify=verify,
        memory=limit,
        rescoring=read_rescoring(
            nbest_valid, nbest_test, request, choice.earlier if corpus is None else None
        ),
    )
    done = _carry_out(partial(Runner, request), out, cache, scheduler, overwrite)
    return replace(done, test_text=request.corpus.texts["test"])


def _require_none(task: str, **options: object) -> None:
    require_among({key: value for key, value in options.items() if value}, [], task)


def _carry_out(
    make_runner: Callable[[Store], run_folder.AnyRunner],
    out: PathLike | None,
    cache: bool,
    scheduler: str | None,
    overwrite: bool,
) -> Run:
    with Store.opened(cache) as store:
        runner = make_runner(store)
        require_writable(Path("runs" if out is None else out))
        if out is not None:
            run_folder.require_free(Path(out), runner, overwrite)
        results = runner.run(scheduler)
        if results.interrupted and (cache or not results.finished):
            raise KeyboardInterrupt(CARRIES_ON if cache else "")
        folder = run_folder.new_folder(runner.corpus_name) if out is None else Path(out)
        there = run_folder.results_in(folder)
        has_changed = not overwrite and not run_folder.is_repeat(there, results, runner)
        if there and (results.interrupted or has_changed):
            folder = run_folder.new_folder(runner.corpus_name)  # those results must not be lost
        progress.report("writing the report")
        results.model_files = {
            os.path.relpath(path.resolve(), folder.resolve()): digest
            for path, digest in sorted(runner.model_files.items())
        }
        run_folder.write_run(results, runner, folder)
    if results.interrupted:
        raise KeyboardInterrupt(f"the finished rows are in {folder}")
    if there and has_changed:
        raise InputError(
            f"{out} holds the results of another run, so these are in {folder}; "
            "to replace it, add --overwrite"
        )
    return Run(results, folder)


def export(
    run: PathLike,
    row: str,
    out: PathLike | None = None,
    *,
    seed: int | None = None,
    code: PathLike | None = None,
    source: str | None = None,
    target: str | None = None,
) -> LanguageModel | Translator | Classifier:
    """The very model that was ranked; of several seeds, the first unless one is named.

    `source` and `target` choose among the classifiers of a sentiment run.
    """
    results = read_results(run)
    found = results.row(row)
    if found.error:
        raise InputError(f"the row {row} failed, so it has no model")
    if (source or target) and results.task != "sentiment":
        raise InputError("--source and --target are for the domains of a sentiment run")
    fits = [one for one in found.seeds if seed in (None, one.seed) or not found.seeded]
    keys = [one.model for one in fits]
    if not keys:
        raise InputError(f"the run has no seed {seed}")
    store = run_folder.models_of(results_path(run).parent)
    if not store.path(keys[0]).exists():
        raise InputError(f"{store.folder} no longer holds the model of {row}; repeat the run")
    if results.task:
        system = exported_system(results, fits[0], store, source, target)
        if out is not None:
            system.save(out)
        return system
    if code is not None:
        import_file(code)
    fitted = store.model(keys[0])
    # Version 1 did not record what <unk> means, but its options tell whether words were cut.
    if fitted.vocabulary.unknown_is == "as it stands" and _cuts_words(results.corpus):
        fitted.vocabulary = replace(fitted.vocabulary, unknown_is="many words")
    model = LanguageModel(fitted)
    if out is not None:
        model.save(out, reference=store.read(keys[0], verify=False).arrays["events/valid"])
    return model


def _cuts_words(corpus: CorpusMetadata) -> bool:
    usual = NAMED[corpus.name].options if corpus.name in NAMED else TextOptions()
    options = usual.overridden(**corpus.options)
    return options.min_count != 1 or bool(options.max_vocab or options.vocab)
