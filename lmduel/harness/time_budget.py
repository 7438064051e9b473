"""How long each network may train, and how far it got."""

import math
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

from lmduel.errors import InputError, ModelError

_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(?P<number>\d+\.?\d*|\.\d+)\s*(?P<unit>[hms]?)")


def budget_seconds(budget: float | str | None) -> float | None:
    """From a number of seconds, or a text such as 90s, 10m or 2h."""
    if budget is None:
        return None
    seconds = math.nan
    if isinstance(budget, str):
        if match := _DURATION.fullmatch(budget.strip()):
            seconds = float(match["number"]) * _SECONDS_IN[match["unit"] or "s"]
    elif _is_number(budget):
        seconds = float(budget)
    if not 0 < seconds < math.inf:
        raise InputError(
            f"--time-budget must be a time above zero, such as 90s, 10m or 2h, not {budget!r}"
        )
    return seconds


def budget_text(seconds: float) -> str:
    """In the largest unit that keeps it whole."""
    unit = next((unit for unit, size in _SECONDS_IN.items() if seconds % size == 0), "s")
    return f"{seconds / _SECONDS_IN[unit]:g}{unit}"


def least_share(details: Iterable[dict[str, Any]]) -> float | None:
    """Of its planned steps, for the fit that was cut shortest; None if all took every step."""
    shares = [one["cut_short"] for one in details if one.get("cut_short") is not None]
    for share in shares:
        if not (_is_number(share) and 0 <= share <= 1):
            raise ModelError(f'details["cut_short"] must be a share from 0 to 1, not {share!r}')
    return min((float(share) for share in shares if share < 1), default=None)


def share_text(share: float) -> str:
    """Never rounded up to all of them."""
    return f"{min(share, 0.99):.0%} of its planned steps"


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
