"""CUDA graphs: small networks spend longer launching their kernels than running them."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

Inputs = Sequence[Tensor | None]
Function = Callable[..., list[Tensor]]

_BRANCHES = 8  # the last is for a job in the background


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    outputs: list[Tensor]


class GraphReplay:
    """`replay(function, *inputs)` equals `function(*inputs)`, for one function.

    All that changes between calls must be in a tensor: an input, or one that is changed in place.
    The first call with each set of shapes is an ordinary one, which compiles and allocates what is
    needed. The second is recorded, and later ones replay it. A function that cannot be recorded,
    since it reads a value back as a mixture of experts may, is called each time.
    """

    def __init__(self, device: torch.device) -> None:
        # The default stream cannot be recorded. Its priority keeps this one apart from branches.
        self.stream = torch.cuda.Stream(device, priority=-1)
        self.pool = torch.cuda.graph_pool_handle()  # the graphs never overlap, so they share memory
        self.seen: set[object] = set()
        self.recordings: dict[object, _Recording] = {}
        self.can_record = True

    def __call__(self, function: Function, *inputs: Tensor | None) -> list[Tensor]:
        shapes = tuple(None if tensor is None else tensor.shape for tensor in inputs)
        if self.can_record and shapes in self.seen and shapes not in self.recordings:
            try:
                self.recordings[shapes] = self._record(function, _cloned(inputs))
            except RuntimeError:  # if it is the function's own fault, the call below raises it
                self.can_record = False
        self.seen.add(shapes)
        if not (recording := self.recordings.get(shapes)):
            return function(*inputs)
        for recorded, tensor in zip(recording.inputs, inputs, strict=True):
            if recorded is not None and tensor is not None:
                recorded.copy_(tensor)
        recording.graph.replay()
        return [output.clone() for output in recording.outputs]

    def _record(self, function: Function, inputs: Inputs) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool, self.stream, "thread_local"), _undisturbed():
            return _Recording(graph, inputs, function(*inputs))


@contextmanager
def _undisturbed() -> Iterator[None]:
    """torch cannot recover from a recording that the driver has refused."""
    collecting, mode = gc.isenabled(), torch.cuda.get_sync_debug_mode()
    gc.disable()  # it might free an earlier training's graph
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")  # so that torch refuses to wait, before the driver
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
        if collecting:
            gc.enable()


def _cloned(tensors: Inputs) -> Inputs:
    return [None if tensor is None else tensor.clone() for tensor in tensors]


def side_by_side(jobs: Sequence[Callable[[], None]]) -> None:
    """Do jobs that do not depend on each other. In a graph they are branches, which run at once."""
    if not torch.cuda.is_current_stream_capturing():
        for job in jobs:
            job()
        return
    trunk = torch.cuda.current_stream()
    branches = _branches(trunk.device)[:-1][: len(jobs)]
    for branch in branches:
        branch.wait_stream(trunk)
    for job, branch in zip(jobs, cycle(branches)):
        with torch.cuda.stream(branch):
            job()
    for branch in branches:
        trunk.wait_stream(branch)


class Background:
    """A job that a graph runs beside all that is launched until its result is asked for."""

    def __init__(self, job: Callable[[], list[Tensor]]) -> None:
        self.job = job  # which keeps the memory of its inputs from being used again
        self.stream = trunk = torch.cuda.current_stream()
        if torch.cuda.is_current_stream_capturing():
            self.stream = _branches(trunk.device)[-1]
            self.stream.wait_stream(trunk)
        with torch.cuda.stream(self.stream):
            self.results = job()

    def result(self, index: int) -> Tensor:
        torch.cuda.current_stream().wait_stream(self.stream)
        return self.results[index]


@cache  # cuBLAS keeps a workspace for each stream
def _branches(device: torch.device) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device) for _ in range(_BRANCHES)]
