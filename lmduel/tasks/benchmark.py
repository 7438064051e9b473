"""What the harness needs of a task's data: what each fit may see, and its outputs' figures."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from lmduel._util.arrays import Array
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.evaluation import Estimate
from lmduel.model import State
from lmduel.tasks.system import System, Task

Cell = tuple[str, str]
"""A source and a target: two languages, or two domains. A row has a fitted system for each."""

Outputs = Mapping[Cell, Mapping[str, State]]
"""A row's, for each cell and split."""

MOST_GROUPS = 100  # into which a test split is cut for its intervals


@dataclass(frozen=True, eq=False)
class TaskData:
    """One fit's data, without references or test labels, so that it can go to a worker."""

    vocabulary: Vocabulary
    training: Any  # what `System.fit` is given
    tokens: int  # in it
    key: str  # of that and the vocabulary
    splits: dict[str, Any]  # the inputs of each
    digests: dict[str, str]  # what their outputs are stored under


@dataclass(frozen=True)
class Figures:
    valid: dict[Cell, float]  # by which to choose a setting for each cell
    metrics: dict[str, Estimate]
    breakdown: dict[str, Estimate]  # on test, by length or by cell


@dataclass
class BenchmarkMetadata:
    """What a report says of the data."""

    signature: str  # equal where two runs' figures compare
    train_hash: str
    sizes: dict[str, int]  # of the splits
    groups: dict[str, int]  # the test sizes of the lengths or domains
    shared: dict[tuple[str, str], float]  # the share of a split's items that another holds too
    scorers: list[str] = field(default_factory=list)  # the signatures of outside metrics
    notes: list[str] = field(default_factory=list)


class Benchmark(ABC):
    task: ClassVar[Task]
    reference: ClassVar[str]  # the family that other rows are compared with
    needs_reference: ClassVar[bool] = False  # whether figures are relative to its outputs

    name: str
    options: dict[str, Any]  # that it was read with
    vocabulary: Vocabulary
    cells: list[Cell]
    facts: BenchmarkMetadata

    @abstractmethod
    def __init__(self, name: str, is_named: bool, options: dict[str, Any]) -> None:
        """Reads the task's named data, or a folder."""

    @abstractmethod
    def data(self, kind: type[System], cell: Cell) -> TaskData: ...

    def cells_of_parts(self, kind: type[System], cell: Cell) -> list[Cell]:
        return [cell]

    @abstractmethod
    def figures(self, outputs: Outputs, reference: Outputs | None) -> Figures: ...


def content_hash(parts: Iterable[Array | str]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else np.ascontiguousarray(part).tobytes()
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()[:32]


def vocabulary_hash(vocabulary: Vocabulary) -> str:
    return content_hash([str(vocabulary.tokenizer.to_json()), "\n".join(vocabulary.words)])


def require_among(options: Mapping[str, Any], allowed: Iterable[str], what: str) -> None:
    if other := sorted(options.keys() - set(allowed)):
        raise InputError(f"--{other[0].replace('_', '-')} does not apply to {what}; leave it out")


def share_within(items: Iterable[Any], others: Iterable[Any]) -> float:
    return float(np.mean(list(map(set(others).__contains__, items))))
