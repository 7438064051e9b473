"""The native model file: a model and its parts as arrays and JSON, never as code."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lmduel._util.files import PathLike
from lmduel._util.tensorfile import write_tensors
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.harness.specs.registry import stored_class, stored_name
from lmduel.model import Fittable, State

Metadata = dict[str, Any]


class UnsavableError(InputError):
    def __init__(self, model: str) -> None:
        super().__init__(f"{model} cannot be saved: give it state() and restore()")


def save_model(model: Fittable[Any], path: PathLike, kind: str = "model") -> None:
    write_tensors(path, kind, *pack(model, {}))


def pack(
    model: Fittable[Any], elsewhere: Mapping[int, str], absent_parts: Sequence[str] = ()
) -> tuple[State, Metadata]:
    """Parts come first. Those whose `id` is in `elsewhere` are only named, as are absent ones."""
    arrays: State = {}
    models: list[Metadata] = []
    vocabularies: list[Vocabulary] = []
    places: dict[int, int | str] = dict(elsewhere)
    for one in _parts_first(model, places):
        if (state := one.state()) is None:
            raise UnsavableError(type(one).__name__)
        if one.vocabulary not in vocabularies:
            vocabularies.append(one.vocabulary)
        arrays |= {f"{len(models)}/{name}": array for name, array in state.items()}
        places[id(one)] = len(models)
        models.append(
            {
                "family": stored_name(one),
                "settings": one.settings.model_dump(mode="json"),
                "vocabulary": vocabularies.index(one.vocabulary),
                "parts": [places[id(part)] for part in one.parts],
                "notes": one.notes,
                "details": one.details,
            }
        )
    models[-1]["parts"] += absent_parts
    for number, vocabulary in enumerate(vocabularies):
        arrays[f"words/{number}"] = np.frombuffer("\n".join(vocabulary.words).encode(), np.uint8)
    return arrays, {
        "models": models,
        "tokenizers": [vocabulary.tokenizer.to_json() for vocabulary in vocabularies],
        "unknown_is": [vocabulary.unknown_is for vocabulary in vocabularies],
    }


def _parts_first(model: Fittable[Any], packed: Container[int]) -> Iterator[Fittable[Any]]:
    if id(model) not in packed:
        for part in model.parts:
            yield from _parts_first(part, packed)
        yield model


def unpack(
    arrays: State,
    metadata: Metadata,
    elsewhere: Callable[[str], Any] | None = None,
    check: Callable[[Any, State], None] | None = None,
) -> Any:
    """A model or a system. Without `elsewhere`, the parts that are only named are left out.

    `check` sees each model, with its parts, before it is given its state.
    """
    vocabularies = [
        _vocabulary(arrays, metadata, number) for number in range(len(metadata["tokenizers"]))
    ]
    models: list[Fittable[Any]] = []
    for number, saved in enumerate(metadata["models"]):
        kind, prefix = stored_class(saved["family"]), f"{number}/"
        model = kind(vocabularies[saved["vocabulary"]], kind.settings_type()(**saved["settings"]))
        model.notes, model.details = saved["notes"], saved["details"]
        for part in saved["parts"]:
            if isinstance(part, int):
                model.parts.append(models[part])
            elif elsewhere:
                model.parts.append(elsewhere(part))
        state = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        if check:
            check(model, state)
        model.restore(state)
        models.append(model)
    return models[-1]


def _vocabulary(arrays: State, metadata: Metadata, number: int) -> Vocabulary:
    words = arrays[f"words/{number}"].tobytes().decode().split("\n")
    tokenizer = Tokenizer.from_json(metadata["tokenizers"][number])
    if "unknown_is" not in metadata:  # version 1 does not say
        return Vocabulary(words, tokenizer, "as it stands")
    return Vocabulary(words, tokenizer, metadata["unknown_is"][number])
