"""Bring nodes to an end, each after its parts: from the store, here, or on workers."""

from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Generic

from lmduel._util import progress
from lmduel.harness.cache.saving import Metadata
from lmduel.harness.nodes import Node
from lmduel.harness.results import Row
from lmduel.harness.stored_fits import Output, StoredFits
from lmduel.harness.time_budget import least_share
from lmduel.harness.workers import SCHEDULER_LOST, Outcome, Submit

INTERRUPTED = "the run was interrupted"
CARRIES_ON = "finished rows are kept; the same command carries on"


@dataclass(frozen=True)
class Finished(Generic[Output]):
    metadata: Metadata
    scores: dict[str, Output]  # by split
    is_cached: bool  # whether the fit was there before this run


class Schedule(Generic[Output]):
    def __init__(self, fitter: StoredFits[Any, Any, Output], submit: Submit | None) -> None:
        self.fitter, self.store, self.submit = fitter, fitter.store, submit
        self.finished: dict[str, Finished[Output]] = {}
        self.failures: dict[str, str] = {}
        self.interrupted = False
        self._stored: set[str] = set()  # the fits that were found

    def finish(self, rows: list[tuple[str, Node]]) -> None:
        """Afterwards every node is in `finished` or in `failures`, also after Ctrl-C."""
        names = {node.key: name for name, node in reversed(rows)}
        nodes = {node.key: node for _, row in rows for node in row.walk()}
        for name, row in rows:
            names = {node.key: name for node in row.walk()} | names
        try:
            if not self.interrupted:
                self._work_through(nodes, names)
        except KeyboardInterrupt:
            self.interrupted = True
        self.failures |= {key: INTERRUPTED for key in nodes if not self._is_over(key)}

    def in_use(self, node: Node) -> list[Node]:
        """The nodes that the fitted model is made of: a clustering, for one, is not kept."""
        keys = {node.key}
        for one in reversed(node.walk()):
            if one.key in keys:
                keys.update(self.finished[one.key].metadata["uses"])
        return [one for one in node.walk() if one.key in keys]

    def add_costs(self, row: Row, nodes: list[Node]) -> None:
        """Of fitting these, with everything that they build on, and what they keep of it."""
        keys = dict.fromkeys(one.key for node in nodes for one in node.walk())
        every = [self.finished[key] for key in keys]
        row.fit_seconds = sum(one.metadata["fit_seconds"] for one in every)
        # A training that resumed from a checkpoint had spent these before.
        row.fit_seconds += sum(one.metadata["details"].get("earlier_seconds", 0) for one in every)
        machines = (one.metadata["hardware"] for one in every if one.metadata["hardware"])
        row.hardware = " and ".join(dict.fromkeys(machines)) or None
        row.cached = all(one.is_cached for one in every)
        kept = [[self.finished[one.key].metadata for one in self.in_use(node)] for node in nodes]
        row.parameters = max(sum(one["parameters"] for one in parts) for parts in kept) or None
        notes = (note for parts in kept for one in parts for note in one["notes"])
        row.notes = list(dict.fromkeys(notes))

    def cut_short(self, nodes: list[Node]) -> float | None:
        """Over all of them, and all that they build on."""
        keys = {one.key for node in nodes for one in node.walk()} & self.finished.keys()
        return least_share(self.finished[key].metadata for key in keys)

    def _is_over(self, key: str) -> bool:
        return key in self.finished or key in self.failures

    def _work_through(self, nodes: dict[str, Node], names: dict[str, str]) -> None:
        for key, node in nodes.items():
            # A fit that is made again may come out otherwise, and then what rests on it must too.
            rests_on_stored = all(part.key in self._stored for part in node.parts)
            if not self._is_over(key) and rests_on_stored and self.store.has(key):
                self._stored.add(key)
                self._read(node)
        waiting = [node for key, node in nodes.items() if not self._is_over(key)]
        running: dict[Future[Outcome], Node] = {}
        total = len(waiting)
        while waiting or running:
            ready = [node for node in waiting if all(self._is_over(p.key) for p in node.parts)]
            remote = [node for node in ready if self.submit and node.is_portable]
            for node in remote or ready[:1]:
                waiting.remove(node)
                if failed := [part for part in node.parts if part.key in self.failures]:
                    self.failures[node.key] = self._blame(node, failed[0], names)
                elif self.submit and remote:
                    running[self.submit(node, node.key in self._stored)] = node
                else:
                    with progress.within(f"[{total - len(waiting)}/{total}] {names[node.key]}"):
                        progress.report("fitting")
                        self._record(node, self.fitter.complete(node, node.key in self._stored))
            if running and not ready:
                progress.report("fitting on workers", 1 - (len(waiting) + len(running)) / total)
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    self._collect(running.pop(future), future)

    def _blame(self, node: Node, part: Node, names: dict[str, str]) -> str:
        is_other_row = names[part.key] != names[node.key]
        return f"its part {names[part.key]} failed" if is_other_row else self.failures[part.key]

    def _collect(self, node: Node, future: Future[Outcome]) -> None:
        try:
            outcome = SCHEDULER_LOST if future.cancelled() else future.result()
        except Exception as error:  # the worker died, or could not start the job
            outcome = f"its worker failed: {type(error).__name__}: {error}"
        if isinstance(outcome, dict):
            self.store.write_files(outcome)
        self._record(node, outcome if isinstance(outcome, str) else None)

    def _record(self, node: Node, failure: str | None) -> None:
        if failure or not self._read(node):
            self.failures[node.key] = failure or "its scores were removed from the cache"

    def _read(self, node: Node) -> bool:
        """Whether all the node's scores are in the store."""
        found = {split: self.fitter.scores(node, split) for split in node.splits}
        scores = {split: one for split, one in found.items() if one}
        if len(scores) < len(found):
            return False
        metadata = self.store.metadata(node.key)
        self.finished[node.key] = Finished(metadata, scores, node.key in self._stored)
        return True
