"""The errors that users are meant to read."""

from pydantic import ValidationError


class LmduelError(Exception):
    """A failure whose message is the whole story; the command line prints it as one line."""


class InputError(LmduelError, ValueError):
    """The text, file or request cannot be used as it is."""


class ModelError(LmduelError):
    """A model diverged, or its probabilities are not a distribution."""


def first_problem(error: ValidationError) -> str:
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
