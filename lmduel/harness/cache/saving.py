"""The native model file: a model and its parts as arrays and JSON, never as code."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from lmduel._util.files import PathLike
from lmduel._util.tensorfile import read_tensors, write_tensors
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.harness.specs.registry import stored_class, stored_name
from lmduel.model import Model, State

Facts = dict[str, Any]


class UnsavableError(InputError):
    def __init__(self, model: str) -> None:
        super().__init__(f"{model} cannot be saved: give it state() and restore()")


def save_model(model: Model, path: PathLike) -> None:
    write_tensors(path, "model", *pack(model, {}))


def load_model(path: PathLike) -> Model:
    return unpack(*read_tensors(path, "model"))


def pack(model: Model, elsewhere: Mapping[int, str]) -> tuple[State, Facts]:
    """Parts come first. Those whose `id` is in `elsewhere` are only named."""
    arrays: State = {}
    models: list[Facts] = []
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
    for number, vocabulary in enumerate(vocabularies):
        arrays[f"words/{number}"] = np.frombuffer("\n".join(vocabulary.words).encode(), np.uint8)
    return arrays, {"models": models, "tokenizers": [asdict(v.tokenizer) for v in vocabularies]}


def _parts_first(model: Model, packed: Container[int]) -> Iterator[Model]:
    if id(model) not in packed:
        for part in model.parts:
            yield from _parts_first(part, packed)
        yield model


def unpack(arrays: State, facts: Facts, elsewhere: Callable[[str], Model] | None = None) -> Model:
    vocabularies = [
        Vocabulary(arrays[f"words/{number}"].tobytes().decode().split("\n"), Tokenizer(**tokenizer))
        for number, tokenizer in enumerate(facts["tokenizers"])
    ]
    models: list[Model] = []
    for number, saved in enumerate(facts["models"]):
        kind, prefix = stored_class(saved["family"]), f"{number}/"
        model = kind(vocabularies[saved["vocabulary"]], kind.settings_type()(**saved["settings"]))
        model.notes, model.details = saved["notes"], saved["details"]
        model.parts = [
            elsewhere(part) if elsewhere and isinstance(part, str) else models[part]
            for part in saved["parts"]
        ]
        model.restore(
            {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        )
        models.append(model)
    return models[-1]
