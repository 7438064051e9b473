"""CUDA graphs: small networks spend longer launching their kernels than running them."""

import gc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Inputs = Sequence[Tensor | None]
Function = Callable[..., list[Tensor]]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    outputs: list[Tensor]


class GraphReplay:
    """`replay(function, *inputs)` equals `function(*inputs)`, for one function.

    All that changes between calls must be in a tensor: an input, or one that is changed in place.
    The first call with each set of shapes is an ordinary one, which compiles and allocates what is
    needed. The second is recorded, and later ones replay it.
    """

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)  # the default stream cannot be recorded
        self.pool = torch.cuda.graph_pool_handle()  # the graphs never overlap, so they share memory
        self.recordings: dict[object, _Recording | None] = {}

    def __call__(self, function: Function, *inputs: Tensor | None) -> list[Tensor]:
        shapes = tuple(None if tensor is None else tensor.shape for tensor in inputs)
        if shapes not in self.recordings:
            self.recordings[shapes] = None
            return function(*inputs)
        recording = self.recordings[shapes] or self._record(function, _cloned(inputs))
        self.recordings[shapes] = recording
        for recorded, tensor in zip(recording.inputs, inputs, strict=True):
            if recorded is not None and tensor is not None:
                recorded.copy_(tensor)
        recording.graph.replay()
        return [output.clone() for output in recording.outputs]

    def _record(self, function: Function, inputs: Inputs) -> _Recording:
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # freeing an earlier training's graph would spoil this recording
        try:
            with torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
                return _Recording(graph, inputs, function(*inputs))
        finally:
            if collecting:
                gc.enable()


def _cloned(tensors: Inputs) -> Inputs:
    return [None if tensor is None else tensor.clone() for tensor in tensors]
