"""Data-parallel training: each process takes a share of every batch, and all make the same step."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed
from torch.nn import functional

from lmduel._util.arrays import Array
from lmduel.neural.embedding import RowGradients

Value = TypeVar("Value")


@dataclass(frozen=True)
class ProcessGroup:
    """The processes of `torch.distributed`'s default group. Alone, nothing is sent."""

    rank: int
    size: int

    def share(self, starts: Array) -> Array:
        """This process's sequences of (steps, sequences)."""
        return starts[:, self.rank :: self.size]

    def all_reduce(self, tensors: list[Tensor]) -> None:
        """Each becomes its sum over the processes."""
        if self.size == 1 or not tensors:
            return
        joined = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(joined)
        totals = joined.split([tensor.numel() for tensor in tensors])
        for tensor, total in zip(tensors, totals, strict=True):
            tensor.copy_(total.view(tensor.shape))

    def gather_rows(self, gradients: RowGradients) -> RowGradients:
        """Those of all processes: far less to send than a whole embedding's gradient."""
        if self.size == 1:
            return gradients
        ids, rows = (torch.cat(parts) for parts in zip(*gradients, strict=True))
        most = ids.new_tensor(len(ids))
        distributed.all_reduce(most, distributed.ReduceOp.MAX)
        missing = int(most) - len(ids)  # made up with zero gradients
        ids, rows = functional.pad(ids, (0, missing)), functional.pad(rows, (0, 0, 0, missing))
        return [(self._joined(ids), self._joined(rows))]

    def _joined(self, tensor: Tensor) -> Tensor:
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        distributed.all_gather(parts, tensor)
        return torch.cat(parts)

    def broadcast(self, value: Value) -> Value:
        """The first process's, so that all decide alike."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def all_gather(self, value: Value) -> list[Value]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


ALONE = ProcessGroup(0, 1)
_group = ContextVar("group", default=ALONE)


def current_group() -> ProcessGroup:
    return _group.get()


def whole_group() -> ProcessGroup:
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size())


@contextmanager
def training_together() -> Iterator[None]:
    """Every process of the group must fit the same model inside this block."""
    token = _group.set(whole_group())
    try:
        yield
    finally:
        _group.reset(token)
