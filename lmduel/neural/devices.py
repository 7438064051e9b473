"""Choosing a device, and the settings under which a GPU trains and scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from lmduel._util.arrays import Array
from lmduel.errors import InputError


def choose_device(name: str, notes: list[str] | None = None) -> torch.device:
    """`auto` is a GPU that works, or else the CPU. `notes` is told of a GPU that does not."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    wanted = "cuda" if name == "auto" else name
    try:
        # A build of torch without code for this card sees it all the same, and fails only here.
        ones = torch.ones(2, 2, device=wanted)
        (ones @ ones).cpu()
    except Exception as error:  # each backend and driver has errors of its own
        if name != "auto":
            raise InputError(f"--device {name} is not available to torch here; use cpu") from None
        reason = str(error).partition("\n")[0]
        note = f"the GPU cannot run torch's kernels ({reason}), so the CPU is used"
        if notes is not None and note not in notes:
            notes.append(note)
        return torch.device("cpu")
    return ones.device


def has_gpu_kernels(device: torch.device) -> bool:
    """Whether our Triton kernels run there. Without them, a GPU works in plain torch."""
    return device.type == "cuda" and _triton_runs(device)


@cache
def _triton_runs(device: torch.device) -> bool:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):  # for bfloat16
        return False
    if torch.__version__ < "2.8":  # for float32 results of bfloat16 products
        return False
    try:
        from lmduel.neural.kernels.gpu_loss import padded_bfloat16

        with torch.cuda.device(device):
            padded_bfloat16(torch.ones(1, 1, device=device))
    except Exception:  # Triton is absent, or lacks the C compiler that it builds launchers with
        return False
    return True


def upload(array: Array, device: torch.device) -> Tensor:
    """A copy to a GPU does not wait for the work before it, so the host can run ahead."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether a GPU may round float32 products: fine for training, but not for exact scores."""
    if not torch.cuda.is_initialized():
        yield
        return
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    if hasattr(cudnn, "rnn"):  # from torch 2.9, which refuses to read the older switch after this
        backends, switch = (matmul, cudnn.rnn), "fp32_precision"
        value: str | bool = "tf32" if allowed else "ieee"
    else:
        backends, switch, value = (matmul, cudnn), "allow_tf32", allowed
    before = [getattr(backend, switch) for backend in backends]
    try:
        for backend in backends:
            setattr(backend, switch, value)
        yield
    finally:
        for backend, old in zip(backends, before, strict=True):
            setattr(backend, switch, old)


@contextmanager
def seeded_generator(seed: int) -> Iterator[None]:
    """The CPU's random numbers follow from `seed`, and the caller's generator is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def training_on(device: torch.device, seed: int) -> Iterator[None]:
    """Dropout follows from `seed`, on any device."""
    if device.type != "cuda":
        with seeded_generator(seed):
            yield
        return
    with torch.cuda.device(device), torch.random.fork_rng([device]), tf32(allowed=True):
        torch.cuda.manual_seed(seed)
        yield
