"""What every run records of itself, whatever its task."""

import time
from datetime import UTC, datetime
from typing import Any, Protocol

from lmduel.baselines.cross_fitting import FOLDS
from lmduel.harness.environment import describe_environment


class Asked(Protocol):
    @property
    def seeds(self) -> list[int]: ...

    @property
    def device(self) -> str: ...

    @property
    def time_budget(self) -> float | None: ...


def run_metadata(request: Asked, digest: str, began: float, interrupted: bool) -> dict[str, Any]:
    """Fields of `Results`. `began` is from `time.perf_counter`."""
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": time.perf_counter() - began,
        "request": digest,
        "seeds": request.seeds,
        "device": request.device,
        "time_budget": request.time_budget,
        "folds": FOLDS,
        "interrupted": interrupted,
        "environment": describe_environment(),
    }
