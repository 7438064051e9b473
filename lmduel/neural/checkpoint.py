"""A training's progress on disk. Whoever names the file makes sure that it is this training's."""

import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lmduel._util.tensorfile import read_tensors, write_tensors
from lmduel.errors import InputError

SECONDS_APART = 5.0


class Checkpoint:
    def __init__(self, path: Path | None, kind: str) -> None:
        # What is kept differs with the device, its kernels and the number of processes.
        self.path = path and path.with_stem(f"{path.stem}-{kind}")
        self.due = time.monotonic() + SECONDS_APART

    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() >= self.due

    def save(self, tensors: list[Tensor], metadata: Any) -> None:
        assert self.path
        began = time.monotonic()
        arrays = {
            str(number): tensor.cpu().contiguous().numpy() for number, tensor in enumerate(tensors)
        }
        write_tensors(self.path, "checkpoint", arrays, metadata)
        # Saving never takes more than a fiftieth of the time.
        self.due = began + max(SECONDS_APART, 50 * (time.monotonic() - began))

    def load(self) -> tuple[list[Tensor], Any] | None:
        if not self.path or not self.path.exists():
            return None
        try:
            arrays, metadata = read_tensors(self.path, "checkpoint", verify=True)
        except InputError:
            return None  # damaged: starting again gives the same result
        return [torch.tensor(arrays[str(number)]) for number in range(len(arrays))], metadata

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
