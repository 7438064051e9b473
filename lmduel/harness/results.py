"""results.json: all that reports, checks and repeats of a run need."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from lmduel._util.files import PathLike, write_text
from lmduel.corpora.sources import open_text
from lmduel.decoding.error_rates import ErrorRates
from lmduel.errors import InputError, first_problem
from lmduel.harness.specs.suite import Suite
from lmduel.model import Kind
from lmduel.tasks.system import Task

FORMAT_VERSION = 2
RESULTS_FILE = "results.json"

Measure = Literal["ppl", "bpb", "bleu", "accuracy"]
"""Perplexity, which compares only over the same tokens; bits per byte; or a task's own."""
TASK_MEASURES: dict[Task, Measure] = {"translation": "bleu", "sentiment": "accuracy"}


def is_higher_better(measure: Measure) -> bool:
    return measure in TASK_MEASURES.values()


def metric_name(split: str, measure: Measure) -> str:
    return "transfer_accuracy" if (split, measure) == ("test", "accuracy") else f"{split}_{measure}"


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class SeedResult(Record):
    seed: int
    valid_ppl: float | None = None
    test_ppl: float | None = None
    valid_bpb: float | None = None
    test_bpb: float | None = None
    valid_ppl_in_sample: float | None = None
    metrics: dict[str, float] = {}
    model: str  # its key among the run's models
    systems: dict[str, str] = {}  # a task's keys, by source and target


class Leak(Record):
    """How much of a scored split another text holds word for word."""

    split: str  # valid, test, or "test NAME"
    source: str  # train, valid, or a row's own file
    tokens: float
    lines: float | None = None

    def __str__(self) -> str:
        names = {"train": "the training text", "valid": "the validation text"}
        split = {"valid": "validation", "test": "test"}.get(self.split)
        split = split or self.split.removeprefix("test ")
        source = names.get(self.source, self.source)
        if self.lines and self.lines >= self.tokens / 2:
            share = f"{self.tokens:.0%} of its tokens"
            return f"{self.lines:.0%} of {split} sentences are also in {source} ({share})"
        return f"{self.tokens:.0%} of the {split} text is also in {source}"


class Row(Record):
    """Version 1 has no bits per byte, and all its rows have the corpus's tokens."""

    name: str
    kind: Kind
    n: int | None = None
    c: int | None = None
    h: int | None = None
    m: int | None = None
    direct: bool | None = None
    mix: str | None = None
    train_ppl: float | None = None
    valid_ppl: float | None = None
    test_ppl: float | None = None
    valid_sd: float | None = None
    test_sd: float | None = None
    test_ppl_in_vocab: float | None = None
    bits_per_token: float | None = None
    top1: float | None = None
    top5: float | None = None
    test_tokens: int = 0
    parameters: int | None = None
    fit_seconds: float | None = None
    score_seconds: float | None = None
    signature: str
    spec: str
    audited: bool = False
    cached: bool = False
    error: str | None = None
    seeded: bool = False
    spread: float = 0.0  # the largest relative standard deviation over seeds, of it or any part
    kenlm_difference: float | None = None
    tokens: str = "corpus"
    vocabulary: int | None = None
    unknown_rate: float | None = None
    valid_bpb: float | None = None
    test_bpb: float | None = None
    valid_bpb_sd: float | None = None
    test_bpb_sd: float | None = None
    valid_word_ppl: float | None = None
    test_word_ppl: float | None = None
    size_bytes: int | None = None
    hardware: str | None = None  # on which its seconds were spent
    # Where the validation figures are cross-fitted: those under the weights tuned on all of it.
    valid_ppl_in_sample: float | None = None
    valid_bpb_in_sample: float | None = None
    sees_beyond_sentence: bool | None = None  # None: unknown, or the text has no sentences
    cut_short: float | None = None  # the least share of its planned steps that any network took
    pretrained: bool = False  # whether it, or a part, learned from a text that is not known
    valid_wer: float | None = None  # after rescoring, with weights tuned on these same lists
    test_wer: float | None = None
    metrics: dict[str, float] = {}  # a task's figures, by their columns
    breakdown: dict[str, float] = {}  # its test figure by length, or by source and target
    margins: dict[str, float] = {}  # half of the 95% interval of each of those, or of test's
    rescoring: dict[str, ErrorRates] = {}  # by split
    seeds: list[SeedResult] = []
    leaks: list[Leak] = []  # into its own training text or file
    notes: list[str] = []
    weights: dict[str, float] = {}
    part_names: dict[str, str] = {}  # shorter ones, for the keys of `weights`
    sweep: dict[str, float | None] = {}  # each candidate's, on validation, if they share tokens
    sweep_bpb: dict[str, float | None] = {}
    by_word_count: dict[str, float] = {}
    by_context_count: dict[str, float] = {}
    other_tests: dict[str, float] = {}
    other_tests_bpb: dict[str, float] = {}
    details: dict[str, Any] = {}

    @property
    def seconds(self) -> float:
        return (self.fit_seconds or 0) + (self.score_seconds or 0)

    def figure(self, split: str, measure: Measure) -> float | None:
        name = metric_name(split, measure)
        return self.metrics.get(name, getattr(self, name, None))

    def in_sample(self) -> "Row":
        """With its validation figures as a run that does not cross-fit gives them."""
        figures = {
            "valid_ppl": self.valid_ppl_in_sample or self.valid_ppl,
            "valid_bpb": self.valid_bpb_in_sample or self.valid_bpb,
        }
        return self.model_copy(update=figures)


def share_tokens(rows: list[Row]) -> bool:
    """Whether their perplexities compare."""
    return len({row.signature for row in rows}) <= 1


class Setting(Record):
    """One that a sweep tried."""

    sweep: str  # its row's name
    label: str
    is_chosen: bool
    is_too_large: bool
    row: Row
    ratio: float | None = None  # its test figure over the chosen setting's
    interval: tuple[float, float] | None = None


class Comparison(Record):
    contender: str
    baseline: str
    contender_role: str
    baseline_role: str
    measure: Measure = "ppl"
    ratio: float  # the baseline's test figure over the contender's
    difference: float | None = None  # in a task: the contender's figure less the baseline's
    interval: (
        tuple[float, float] | None
    )  # on the difference, or else the ratio; None: too few events

    @property
    def is_significant(self) -> bool:
        no_change = 1 if self.difference is None else 0
        return self.interval is not None and not self.interval[0] <= no_change <= self.interval[1]


class CorpusMetadata(Record):
    name: str
    options: dict[str, Any]
    signature: str  # of the corpus's own tokens, as the sizes below are
    text_signature: str | None = None
    train_hash: str  # of its events
    train_text_hash: str | None = None
    vocabulary: int
    never_seen_words: int
    tokens: dict[str, int]
    bytes: dict[str, int] = {}
    words: dict[str, int] = {}
    unknown_rate: float
    overlap: float | None  # the share of test sentences that are also in training
    leaks: list[Leak] = []
    repeated: float = 0.0  # the share of the training text in lines that it has had before
    other_tests: dict[str, float] = {}  # the unknown-word rate of each
    events_by_word_count: dict[str, int] = {}
    events_by_context_count: dict[str, int] = {}
    # In a task, `tokens` counts sentence pairs or records.
    groups: dict[str, int] = {}  # the test sizes of the lengths or domains
    scorers: list[str] = []  # sacrebleu's signatures
    notes: list[str] = []


class Results(Record):
    format_version: int = FORMAT_VERSION
    created: str
    seconds: float
    request: str  # equal for two runs that must give the same figures
    task: Task | None = None  # None: language modelling
    corpus: CorpusMetadata
    suite: Suite
    seeds: list[int]
    device: str
    lines_alone: bool = False
    time_budget: float | None = None  # in seconds, for each network
    folds: int | None = None  # of cross-fitting; None in the results of releases without it
    train_sample: int
    accuracy_sample: int | None = None
    verified: bool = False
    interrupted: bool = False
    environment: dict[str, Any]
    rows: list[Row]
    comparisons: list[Comparison] = []
    settings: list[Setting] = []
    nbest: list[str] = []  # the lists and references to tune on, and those to test
    nbest_hash: str | None = None
    model_files: dict[
        str, str
    ] = {}  # hashes of the user's own, by their paths from the run's folder

    def row(self, name: str) -> Row:
        """A row, or a setting of a sweep."""
        for row in (*self.rows, *(setting.row for setting in self.settings)):
            if row.name == name:
                return row
        raise InputError(
            f"no row is named {name}; the rows are {'; '.join(r.name for r in self.rows)}"
        )

    @property
    def finished(self) -> list[Row]:
        return [row for row in self.rows if not row.error]

    @property
    def measure(self) -> Measure:
        """What the rows are ranked by."""
        if self.task:
            return TASK_MEASURES[self.task]
        return "ppl" if share_tokens(self.rows) else "bpb"

    @property
    def has_corpus_tokens(self) -> bool:
        return all(row.signature == self.corpus.signature for row in self.rows)

    def write(self, path: PathLike) -> None:
        current = self.model_copy(update={"format_version": FORMAT_VERSION})
        write_text(path, current.model_dump_json(indent=1) + "\n")


def results_path(run: PathLike) -> Path:
    return Path(run, RESULTS_FILE) if Path(run).is_dir() else Path(run)


def read_results(run: PathLike) -> Results:
    path = results_path(run)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a run's folder or its {RESULTS_FILE}")
    with open_text(path, "utf-8-sig") as file:
        text = file.read()
    try:
        stored = json.loads(text)
        if stored["format_version"] <= FORMAT_VERSION:
            return Results.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {first_problem(error)}") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is damaged, or is not the results of a run") from None
    raise InputError(f"{path} has format version {stored['format_version']}; upgrade lmduel")
