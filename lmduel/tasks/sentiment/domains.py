"""Some domains as a benchmark: each is a source for every other, and for itself."""

from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lmduel._util.arrays import Array
from lmduel.baselines.cross_fitting import FOLDS
from lmduel.corpora.options import TextOptions
from lmduel.errors import InputError
from lmduel.evaluation import Estimate
from lmduel.tasks.benchmark import (
    MOST_GROUPS,
    Benchmark,
    BenchmarkMetadata,
    Cell,
    Figures,
    Outputs,
    TaskData,
    content_hash,
    require_among,
    share_within,
    vocabulary_hash,
)
from lmduel.tasks.sentiment.classifier import DomainSystem, DomainTraining, Labelled, Records
from lmduel.tasks.sentiment.domain_files import Domain, read_amazon, read_folder
from lmduel.tasks.sentiment.transfer import transfer_figures
from lmduel.tasks.system import System

MOST_DOMAINS, MOST_CLASSES = 30, 100


class Domains(Benchmark):
    task, reference, needs_reference = "sentiment", "svm", True

    def __init__(self, name: str, is_named: bool, options: dict[str, Any]) -> None:
        self.name, self.options = name, options
        if is_named:
            require_among(options, [], name)
            self._domains, self.vocabulary = read_amazon()
        else:
            require_among(options, ["encoding", "column", "split", "max_vocab"], self.task)
            text = TextOptions(split=(60, 20, 20)).overridden(**options)
            self._domains, self.vocabulary = read_folder(Path(name), text)
        self._names = [name for name, one in self._domains.items() if (one.labels != "").any()]
        if not 2 <= len(self._names) <= MOST_DOMAINS:
            raise InputError(
                f"transfer needs 2 to {MOST_DOMAINS} domains with labels, a table for each, and "
                f"{name} has {len(self._names)}"
            )
        self.cells = list(product(self._names, self._names))
        self._labels = self._shared_labels()
        self._classes = {name: self._classes_of(name) for name in self._names}
        self._sources = {name: self._source(name) for name in self._names}
        self._data = cache(self._make_data)
        self.facts = self._facts()

    def _shared_labels(self) -> list[str]:
        """As they are first written. Capitals make no other class."""
        found: dict[str, dict[str, str]] = {}
        for name in self._names:
            labels = self._domains[name].labels.tolist()
            found[name] = {one.casefold(): one for one in reversed(labels) if one}
            if len(found[name]) == 1:
                raise InputError(f"every label of {name} is {max(labels)}; it needs two classes")
            if len(found[name]) > MOST_CLASSES:
                many = f"{len(found[name]):,} different labels"
                raise InputError(f"{name} has {many}, and the limit is {MOST_CLASSES}")
        first = found[self._names[0]]
        for name, own in found.items():
            if own.keys() != first.keys():
                raise InputError(
                    f"{self._names[0]} has the labels {', '.join(sorted(first.values()))} but "
                    f"{name} has {', '.join(sorted(own.values()))}; all need the same"
                )
        return [first[key] for key in sorted(first)]

    def _classes_of(self, name: str) -> Array:
        numbers = {label.casefold(): number for number, label in enumerate(self._labels)}
        return np.array([numbers.get(one.casefold(), -1) for one in self._domains[name].labels])

    def _source(self, name: str) -> Labelled:
        """Each class is dealt out evenly to the folds."""
        domain = self._domains[name]
        classes = self._classes[name][domain.is_training]
        _, first, distinct = np.unique(domain.fingerprints[domain.is_training], True, True)
        folds = np.zeros(len(first), int)
        for number, label in enumerate(self._labels):
            if (count := np.count_nonzero(own := classes[first] == number)) < FOLDS:
                raise InputError(
                    f"{name} has {count} different records labelled {label} to train on, and "
                    f"each class needs {FOLDS}"
                )
            folds[own] = np.arange(count) % FOLDS
        if not _is_tested(domain).any():
            raise InputError(f"{name} has too few records to leave any for testing")
        return Labelled(domain.records[domain.is_training], classes, folds[distinct])

    def data(self, kind: type[System], cell: Cell) -> TaskData:
        assert issubclass(kind, DomainSystem)
        (source, target), every = cell, tuple(self._names)
        if kind.sees == "text":
            return self._data((), tuple(self._domains), ())
        if kind.sees == "source":
            return self._data((source,), (), every)
        sources = tuple(one for one, _ in self.cells_of_parts(kind, cell))
        return self._data(sources, tuple(dict.fromkeys([*sources, target])), (target,))

    def cells_of_parts(self, kind: type[System], cell: Cell) -> list[Cell]:
        source, target = cell
        if issubclass(kind, DomainSystem) and kind.sees == "others" and source != target:
            return [(name, target) for name in self._names if name != target]
        return [cell]

    def _make_data(
        self, sources: tuple[str, ...], texts: tuple[str, ...], tests: tuple[str, ...]
    ) -> TaskData:
        domains = self._domains
        training = DomainTraining(
            self._labels,
            [self._sources[name] for name in sources],
            [domains[name].records[~domains[name].is_test] for name in texts],
        )
        seen = [*(one.records for one in training.sources), *training.texts]
        labels = [part for one in training.sources for part in (one.classes, one.folds)]
        about = [vocabulary_hash(self.vocabulary), str(self._labels if sources else None), *tests]
        splits = {
            f"test {name}": domains[name].records[_is_tested(domains[name])] for name in tests
        }
        if len(sources) == 1:
            splits["valid"] = training.sources[0].records
        return TaskData(
            self.vocabulary,
            training,
            sum(one.nnz for one in seen),
            content_hash([*about, *labels, *map(_hash, seen)]),
            splits,
            {name: content_hash([name[:5], _hash(one)])[:16] for name, one in splits.items()},
        )

    def _facts(self) -> BenchmarkMetadata:
        domains = self._domains.values()
        tested = {name: _is_tested(self._domains[name]) for name in self._names}
        tests = [
            part
            for name, at in tested.items()
            for part in (
                name,
                np.sort(self._domains[name].fingerprints[at] + self._classes[name][at]),
            )
        ]
        seen = np.concatenate([one.fingerprints[~one.is_test] for one in domains])
        scored = np.concatenate([one.fingerprints[_is_tested(one)] for one in domains])
        labelled = sum(len(one.classes) for one in self._sources.values())
        labels = content_hash(map(str.casefold, self._labels))
        return BenchmarkMetadata(
            f"sentiment/{labels[:8]}/{content_hash(tests)[:12]}",
            content_hash([seen, *(one.classes for one in self._sources.values())])[:12],
            {"train": labelled, "unlabelled": len(seen) - labelled, "test": len(scored)},
            {name: int(at.sum()) for name, at in tested.items()},
            {("test", "train"): share_within(scored, seen)},
        )

    def figures(self, outputs: Outputs, reference: Outputs | None) -> Figures:
        assert reference
        names = self._names
        valid = {
            name: float(np.mean(outputs[name, name]["valid"]["classes"] == one.classes))
            for name, one in self._sources.items()
        }
        # (groups, each source and then the reference and the number of records, targets)
        counts = np.zeros((MOST_GROUPS, len(names) + 2, len(names)))
        for at, target in enumerate(names):
            domain = self._domains[target]
            classes = self._classes[target][_is_tested(domain)]
            # Repeats share a group, since they are no further evidence.
            groups = (domain.fingerprints[_is_tested(domain)] * 2**48 % MOST_GROUPS).astype(int)
            fits = [*(outputs[source, target] for source in names), reference[target, target]]
            are_wrong = [one[f"test {target}"]["classes"] != classes for one in fits]
            for row, weights in enumerate([*are_wrong, None]):
                counts[:, row, at] = np.bincount(groups, weights, MOST_GROUPS)
        metrics, by_cell = transfer_figures(counts[counts[:, -1].any(axis=1)], names)
        metrics["valid_accuracy"] = Estimate(float(np.mean(list(valid.values()))))
        return Figures({cell: valid[cell[0]] for cell in self.cells}, metrics, by_cell)


def _is_tested(domain: Domain) -> Array:
    """A record without a label that repeats a test record is in no split."""
    return domain.is_test & (domain.labels != "")


def _hash(records: Records) -> str:
    return content_hash([records.indptr, records.indices])
