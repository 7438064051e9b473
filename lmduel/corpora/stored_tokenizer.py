"""A tokeniser from a file, checked before it is trusted."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from lmduel.corpora.tokenizer import Tokenizer
from lmduel.errors import InputError


def stored_tokenizer(stored: Any, name: str) -> Tokenizer:
    """From JSON that nothing has checked yet."""
    try:
        tokenizer = TypeAdapter(Tokenizer).validate_python(stored)
    except ValueError:
        raise _damaged(name) from None
    return usable(tokenizer, name)


def usable(tokenizer: Tokenizer, name: str) -> Tokenizer:
    pieces = tokenizer.pieces
    if tokenizer.is_verbatim and not pieces:
        raise _damaged(name)
    if pieces and pieces.kind not in ("words", "chars", "bytes", "subwords"):
        raise _damaged(name)
    try:
        tokenizer.every_token()
        replace(tokenizer, pieces=None).every_token()
    except InputError:
        raise
    except Exception:  # the subword libraries raise nothing more specific
        raise _damaged(name) from None
    return tokenizer


def _damaged(name: str) -> InputError:
    return InputError(f"the tokeniser of {name} is damaged")
