"""A walk over things that are made of parts, which they may share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Part = TypeVar("Part")


def reachable(root: Part, parts_of: Callable[[Part], Sequence[Part]]) -> list[Part]:
    """Each once, and before its parts."""
    found: dict[int, Part] = {}
    waiting = [root]
    while waiting:
        one = waiting.pop()
        if id(one) not in found:
            found[id(one)] = one
            waiting += reversed(parts_of(one))
    return list(found.values())
