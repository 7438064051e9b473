"""The errors that users are meant to read."""

import traceback
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

USERS_MODULE = "lmduel_user_"  # how the name of a model file's module begins


class LmduelError(Exception):
    """A failure whose message is the whole story; the command line prints it as one line."""


class InputError(LmduelError, ValueError):
    """The text, file or request cannot be used as it is."""


class ModelError(LmduelError):
    """A model diverged, or its probabilities are not a distribution."""


def first_problem(error: "ValidationError") -> str:
    """The first complaint of a validation, as `key=value: reason`."""
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ")
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    if not keys:
        return reason
    if problem["type"] == "missing":
        return f"{keys[-1]} is required"
    if problem["type"] == "extra_forbidden":
        return f"{keys[-1]} is not a known key"
    return f"{keys[-1]}={problem['input']}: {reason[0].lower()}{reason[1:]}"


def users_line(error: BaseException) -> str | None:
    """The last place in a user's model file that the error passed through."""
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(USERS_MODULE)
    ]
    return places[-1] if places else None


def in_one_line(error: BaseException) -> str:
    place = users_line(error)
    return f"{type(error).__name__}: {error}{f' ({place})' if place else ''}"
