"""Long steps say how far they are; whoever started them decides whether to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(step: str, fraction: float = 0.0) -> None:
    if listener := _listener.get():
        listener(step, float(fraction))


def has_listener() -> bool:
    return _listener.get() is not None


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def silenced() -> AbstractContextManager[None]:
    return listening(lambda step, fraction: None)


@contextmanager
def within(label: str) -> Iterator[None]:
    """Put `label` before every step reported inside the block."""
    outer = _listener.get() or (lambda step, fraction: None)
    with listening(lambda step, fraction: outer(f"{label}: {step}", fraction)):
        yield
