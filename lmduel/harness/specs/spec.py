"""Specs: `family:key=value,...`, and mixtures of them such as `0.5*A+0.5*B` or `(A+B)+C@bins`."""

import difflib
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lmduel._util.walking import reachable
from lmduel.corpora.options import RowOptions
from lmduel.corpora.pieces import is_built_in
from lmduel.errors import InputError, first_problem
from lmduel.harness.outside_scores import OutsideSettings
from lmduel.harness.specs.registry import (
    ADAPTED,
    MIXTURES,
    OUTSIDE,
    PRETRAINED,
    WIDENED,
    definition,
    family_class,
    is_system,
    system_class,
)
from lmduel.mixtures.linear import MixtureSettings
from lmduel.model import Kind, Model, Settings, spec_text
from lmduel.neural.adaptation.model import AdaptationSettings
from lmduel.neural.family import NeuralModel
from lmduel.tasks.system import Task

_LEAF = re.compile(r"""(?:(?P<file>"[^"]+\.py"|.+?\.py):)?(?P<name>[\w-]+)\s*(?::(?P<keys>.*))?""")
_WEIGHTED = re.compile(r"([-+]?[\d.]+(?:e[-+]?\d+)?)\s*\*(.*)", re.DOTALL)
_MOST_MEMBERS = 100

Keys = TypeVar("Keys", bound=BaseModel)


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """Rows share their parts, so specs form a graph, and nothing here goes down every path."""

    family: str
    settings: Settings
    parts: tuple["Spec", ...] = ()  # a mixture's, or those that the settings build on
    member: int = 0  # of an ensemble, whose members differ only in their seeds
    row: RowOptions = field(default_factory=RowOptions)
    name: str = ""  # of the suite's row that it is, if it is a mixture; no part of its meaning

    @cached_property
    def key(self) -> str:
        """Equal for specs that mean the same."""
        own = self.family, self.settings.model_dump(mode="json"), self.member, self.row.given()
        return hashlib.sha256(repr((own, [part.key for part in self.parts])).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"Spec({self})"

    @property
    def model(self) -> type[Model]:
        return family_class(self.family)

    @property
    def tasks(self) -> set[Task | None]:
        """Of the models that it mixes; None stands for language modelling."""
        families = {one.family for one in self.mixed()}
        return {system_class(one).task if is_system(one) else None for one in families}

    @property
    def is_mixture(self) -> bool:
        return self.family in MIXTURES

    @property
    def is_combination(self) -> bool:
        """Whether its scores follow from those of its parts."""
        return self.is_mixture or self.family == WIDENED

    @property
    def is_outside(self) -> bool:
        """Whether it is scores that were made elsewhere, and so has no `model`."""
        return self.family == OUTSIDE

    @cached_property
    def is_seeded(self) -> bool:
        """Whether a seed changes it, or any of its parts."""
        return (self.learns and definition(self.family).seeded) or any(
            p.is_seeded for p in self.parts
        )

    @property
    def is_ensemble(self) -> bool:
        return self.is_mixture and self.parts[-1].member > 0

    @property
    def unadapted(self) -> "Spec":
        """Itself, or the network that it adapts."""
        return self.parts[0] if self.family == ADAPTED else self

    @cached_property
    def kind(self) -> Kind:
        if self.family in (WIDENED, ADAPTED) or self.is_ensemble:
            return self.parts[0].kind
        if not self.is_mixture:
            return getattr(self.settings, "kind", None) or definition(self.family).kind
        return "classical" if all(part.kind == "classical" for part in self.parts) else "mixture"

    @property
    def needs_valid(self) -> bool:
        is_fixed = getattr(self.settings, "weights", None)
        return self.learns and self.model.needs_valid and not is_fixed

    @property
    def learns(self) -> bool:
        is_frozen = self.family == PRETRAINED and not dict(self.settings)["epochs"]
        return not (self.is_outside or is_frozen)

    def seed_of_member(self, seed: int) -> int:
        return seed + 1_000_003 * self.member

    def walk(self) -> list["Spec"]:
        """It and all that it is made of, each once."""
        return self._reached(through=lambda spec: True)

    def mixed(self) -> list["Spec"]:
        """The models that it mixes, or else itself; not those that they only build on."""
        return [one for one in self._reached(lambda spec: spec.is_mixture) if not one.is_mixture]

    def _reached(self, through: Callable[["Spec"], bool]) -> list["Spec"]:
        return reachable(self, lambda one: one.parts if through(one) else ())

    def paths(self) -> list[Path]:
        """The files that its model reads."""
        values = [value for _, value in self.settings if isinstance(value, Path)]
        return values + [Path(file) for file in self.family.rpartition(":")[:1] if file]

    def __str__(self) -> str:
        """With every key written out, so that it means the same whatever the defaults become.

        Rows that mix rows that mix rows could double in length at each step, so such a part is
        written as `[NAME]`.
        """
        return self._text

    def _as_part(self) -> str:
        if self.name and any(part.name for part in self.parts):
            return f"[{self.name}]"
        return f"({self})" if self.is_mixture else str(self)

    @cached_property
    def _text(self) -> str:
        return self.written(every_key=True)

    def written(self, every_key: bool) -> str:
        """Without `every_key`, one model's keys are left out where they have their defaults."""
        if self.is_ensemble:
            one = str(self.parts[0]) if every_key else self.parts[0].written(every_key)
            return f"{one}{',' if '=' in one else ':'}ensemble={len(self.parts)}"
        if self.is_mixture:
            weights = getattr(self.settings, "weights", None) or [None] * len(self.parts)
            terms = [part._as_part() for part in self.parts]
            terms = [f"{w}*{term}" if w else term for w, term in zip(weights, terms, strict=True)]
            return "+".join(terms) + self.family.replace("@tuned", "")
        model = self.unadapted
        file, _, name = model.family.rpartition(":")
        family = f'"{file}":{name}' if re.search(r"[^\w./-]", file) else model.family
        keys: dict[str, Any] = {}
        for settings in (model.settings, self.settings):
            keys |= settings.model_dump(mode="json", exclude_defaults=not every_key)
        return spec_text(family, keys | self.row.given())


def parse(text: str, folder: Path = Path(), changes: dict[str, Any] | None = None) -> Spec:
    """Paths are relative to `folder`. `changes` replace keys of a spec that is not a mixture."""
    if "\0" in text:
        raise InputError(f"{text!a} is not a spec: it holds a NUL character")
    body, *weighting = _split(text.strip(), "@")
    terms = _split(body, "+")
    if len(terms) == 1 and not weighting:
        if body.startswith("(") and body.endswith(")"):
            return parse(body[1:-1], folder, changes)
        return _leaf(body, folder, changes or {})
    if changes:
        raise InputError(f"{text} is a mixture; sweep its parts in rows of their own")
    weighted = [_WEIGHTED.fullmatch(term) for term in terms]
    parts = [parse(m[2] if m else term, folder) for m, term in zip(weighted, terms, strict=True)]
    if not any(weighted):
        return mixture(parts, "@".join(weighting) or "tuned")
    if weighting or not all(weighted):
        raise InputError(f"{text}: give every part a weight, or none and let them be tuned")
    return mixture(parts, [match[1] for match in weighted if match])


def mixture(parts: list[Spec], weights: str | list[Any]) -> Spec:
    if len(parts) < 2:
        raise InputError("a mixture needs at least two parts, such as kn:n=3+nplm")
    if isinstance(weights, str):
        if f"@{weights}" not in MIXTURES:
            raise InputError(f"weights are numbers, tuned, bins or context, not {weights}")
        return Spec(f"@{weights}", MixtureSettings(), tuple(parts))
    if len(weights) != len(parts):
        raise InputError(f"a mixture of {len(parts)} parts has {len(weights)} weights")
    return Spec("@tuned", _validated(MixtureSettings, {"weights": weights}), tuple(parts))


def _leaf(text: str, folder: Path, changes: dict[str, Any]) -> Spec:
    if not (match := _LEAF.fullmatch(text)):
        raise InputError(f"'{text}' is not a spec; write one like kn:n=3, or FILE.py:Class")
    family = match["name"]
    if match["file"]:
        family = f"{_within(folder, Path(_unquoted(match['file']))).as_posix()}:{family}"
    model = None if family == OUTSIDE else definition(family)
    kind = model.settings_type() if model else OutsideSettings
    keys: dict[str, Any] = {}
    for pair in filter(None, _split(match["keys"] or "", ",")):
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        if not equals or not value or key in keys:
            raise InputError(f"{text}: write each key once, as {key}=VALUE")
        keys[key] = _unquoted(value)
    keys |= changes
    members = str(keys.pop("ensemble", 1)) if model and model.seeded else "1"
    if not members.isdecimal() or not 1 <= int(members) <= _MOST_MEMBERS:
        raise InputError(f"{text}: ensemble={members} must be from 1 to {_MOST_MEMBERS}")
    # A user's model may have a key of the same name, which is then its own.
    shared = keys.keys() - kind.model_fields.keys()
    row_keys = shared & RowOptions.model_fields.keys()
    is_network = model is not None and issubclass(model, NeuralModel)
    adapting_keys = shared & AdaptationSettings.model_fields.keys() if is_network else ()
    try:
        row = _validated(RowOptions, {key: keys.pop(key) for key in row_keys})
        adaptation = _validated(AdaptationSettings, {key: keys.pop(key) for key in adapting_keys})
        settings = _validated(kind, keys)
    except InputError as error:
        raise InputError(f"{text}: {error}") from None
    paths = {key: _within(folder, value) for key, value in settings if isinstance(value, Path)}
    if family == PRETRAINED and (local := _within(folder, Path(keys["model"]))).is_dir():
        paths["model"] = local  # or else it is a name on the hub
    settings = settings.model_copy(update=paths)
    parts = tuple(map(parse, settings.builds_on()))
    if keys_of_parts := [key for part in parts for key in part.row.given()]:
        raise InputError(f"{text}: {keys_of_parts[0]} is a key of the whole row; move it there")
    row = _row_within(folder, row)
    specs = [Spec(family, settings, parts, member, row) for member in range(int(members))]
    if adaptation.cache or adaptation.dynamic:
        specs = [
            Spec(ADAPTED, adaptation, (replace(one, row=RowOptions()),), one.member, row)
            for one in specs
        ]
    return specs[0] if len(specs) == 1 else mixture(specs, [1] * len(specs))


def _validated(kind: type[Keys], keys: dict[str, Any]) -> Keys:
    for key in keys.keys() - kind.model_fields.keys():
        close = difflib.get_close_matches(key, [*kind.model_fields, *RowOptions.model_fields], 1)
        known = f"the keys are {', '.join(kind.model_fields)}"
        if not kind.model_fields:
            known = "the class has none until it says `settings: ItsKeys`"
        raise InputError(f"{key} is not a key; {f'did you mean {close[0]}?' if close else known}")
    try:
        return kind(**keys)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def _row_within(folder: Path, row: RowOptions) -> RowOptions:
    moved: dict[str, Any] = {"train": row.train and _within(folder, row.train)}
    if row.tokens and not is_built_in(row.tokens):
        path = _within(folder, Path(row.tokens))
        moved["tokens"] = str(path) if path.exists() else row.tokens
    return row.model_copy(update=moved)


def _within(folder: Path, path: Path) -> Path:
    # Unlike Path's, this leaves alone a ~name that is no user's.
    return Path(os.path.normpath(folder / os.path.expanduser(path)))  # noqa: PTH111


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _split(text: str, separator: str) -> list[str]:
    """At each separator outside quotes, brackets and a number such as 1e+3."""
    pieces, start, depth = [], 0, 0
    for token in re.finditer(r""""[^"]*"|(?<==)'[^']*'|\de\+\d|.""", text, re.DOTALL):
        depth += (token[0] == "(") - (token[0] == ")")
        if not 0 <= depth <= 20:
            break
        if token[0] == separator and not depth:
            pieces.append(text[start : token.start()].strip())
            start = token.end()
    if depth:
        raise InputError(f"the brackets of {text} do not match; put a path with one in quotes")
    return [*pieces, text[start:].strip()]
