"""A translator's or a classifier's node: fit it, and store what it makes of each split."""

import importlib
from collections.abc import Callable
from functools import partial

from lmduel.harness.cache.store import Fit, SystemOutputs
from lmduel.harness.nodes import Node
from lmduel.harness.specs.registry import system_class
from lmduel.harness.specs.spec import Spec
from lmduel.harness.stopwatch import stopwatch
from lmduel.harness.stored_fits import StoredFits
from lmduel.tasks.benchmark import TaskData
from lmduel.tasks.system import Conditions, System


def system_family(spec: Spec) -> str:
    """What a mixture means depends on its parts."""
    if not spec.is_mixture:
        return spec.family
    if spec.tasks == {"sentiment"}:
        return "@vote"
    return "@ensemble" if all(one.kind == "neural" for one in spec.mixed()) else "@rescored"


class SystemFitter(StoredFits[TaskData, System, SystemOutputs]):
    def scores(self, node: Node, split: str) -> SystemOutputs | None:
        return self.store.outputs(node.key, self.data[node.data].digests[split])

    def _write_scores(self, key: str, split_digest: str, scores: SystemOutputs) -> None:
        self.store.write_outputs(key, split_digest, scores)

    def _fit(self, node: Node, parts: list[System]) -> System:
        data, checkpoint = self.data[node.data], self.store.checkpoint(node.key)
        system = system_class(system_family(node.spec))(data.vocabulary, node.spec.settings)
        system.parts = parts
        system.fit(data.training, Conditions(node.seed, node.device, checkpoint, node.time_budget))
        return system

    def _scorer(self, node: Node, is_fitted: bool) -> Callable[[str], SystemOutputs]:
        if node.spec.kind != "classical":
            importlib.import_module("lmduel.neural.examples")  # not part of the system's cost
        if is_fitted:
            system = self.load(node)
            system.move_to(node.device)
        else:
            parts = list(map(self.load, node.parts))
            for part in parts:
                part.move_to(node.device)
            with stopwatch() as elapsed:
                system = self._fit(node, parts)
                seconds = elapsed()
            arrays, metadata = self._packed(node, system, parts, seconds, [])
            self.store.write(node.key, Fit(metadata, arrays))
        return partial(_outputs, system, self.data[node.data])


def _outputs(system: System, data: TaskData, split: str) -> SystemOutputs:
    make = system.validation_outputs if split == "valid" else system.outputs
    with stopwatch() as elapsed:
        return SystemOutputs(make(data.splits[split]), elapsed())
