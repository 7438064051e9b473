"""A command under `torchrun`. The first process runs it, and the others help to train its networks.

So there is one report, one writer of the cache, and no work on count models done twice.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import LmduelError
from lmduel.harness.cache.saving import Metadata, pack, unpack
from lmduel.harness.specs.registry import family_class
from lmduel.model import Model, State, Training
from lmduel.neural.family import NeuralModel

_LONGEST_WAIT = timedelta(days=30)  # the others wait while the first does all else

_is_leading = False


@dataclass(frozen=True)
class _Job:
    family: str
    settings: dict[str, Any]
    vocabulary: Vocabulary
    data: Training
    parts: list[tuple[State, Metadata]]


@contextmanager
def joined() -> Iterator[bool]:
    """Whether this process is the one to run the command. The others enter once it has ended."""
    import torch
    from torch import distributed

    global _is_leading
    has_gpu = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
    if has_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    backend = "cpu:gloo,cuda:nccl" if has_gpu and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=_LONGEST_WAIT)
    _is_leading = distributed.get_rank() == 0
    while not _is_leading and (job := _broadcast(None)):
        _help_with(job)
    try:
        yield _is_leading
    finally:
        if _is_leading:
            _is_leading = False
            _broadcast(None)
        distributed.destroy_process_group()


def fit_together(family: str, model: Model, data: Training) -> None:
    """`model.fit(data)`, with the other processes if there are any and it is a network."""
    with ExitStack() as stack:
        if _is_leading and isinstance(model, NeuralModel):
            from lmduel.neural.parallel import training_together

            settings = model.settings.model_dump(mode="json")
            parts = [pack(part, {}) for part in data.parts]
            bare = replace(data, parts=(), checkpoint=None)
            _broadcast(_Job(family, settings, model.vocabulary, bare, parts))
            stack.enter_context(training_together())
        model.fit(data)


def _help_with(job: _Job) -> None:
    from lmduel.neural.parallel import training_together

    kind = family_class(job.family)
    model = kind(job.vocabulary, kind.settings_type()(**job.settings))
    # Such an error, as a divergence, comes to all alike, and the first process reports it.
    with training_together(), suppress(LmduelError):
        model.fit(replace(job.data, parts=[unpack(*part) for part in job.parts]))


def _broadcast(job: _Job | None) -> _Job | None:
    from lmduel.neural.parallel import whole_group

    return whole_group().broadcast(job)
