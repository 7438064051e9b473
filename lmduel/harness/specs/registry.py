"""From a family's name to its class: ours, an installed plug-in's, or one in a user's file."""

import importlib
import re
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from lmduel.errors import InputError
from lmduel.harness.specs.user_files import import_file, importing
from lmduel.model import Model

FAMILIES = {
    "katz": "baselines.katz:Katz",
    "jm": "baselines.jelinek_mercer:JelinekMercer",
    "kn": "baselines.kneser_ney:KneserNey",
    "wb": "baselines.simple:WittenBell",
    "abs": "baselines.simple:AbsoluteDiscounting",
    "add": "baselines.simple:Additive",
    "class": "baselines.classes.model:ClassModel",
    "clusters": "baselines.classes.model:Clusters",
    "cache": "baselines.recency:Cache",
    "skip": "baselines.skip:SkipNgram",
    "arpa": "baselines.arpa.imported:ImportedArpa",
    "kenlm": "baselines.arpa.kenlm_model:KenlmModel",
    "nplm": "neural.nplm_families:Nplm",
    "lbl": "neural.nplm_families:LogBilinear",
    "lstm": "neural.lstm:Lstm",
    "transformer": "neural.transformer:Transformer",
    "hf": "neural.pretrained.model:Pretrained",
    "residual": "neural.nplm_families:ResidualNplm",
}
MIXTURES = {
    "@tuned": "mixtures.linear:Mixture",
    "@bins": "mixtures.binned:BinnedMixture",
    "@context": "mixtures.context:ContextMixture",
}
WIDENED = "@never-seen"  # the name that model files know it by
ADAPTED = "@adapted"  # a network with `cache=` or `dynamic=`
PRETRAINED = "hf"
OUTSIDE = "scores"  # made elsewhere, so there is no model
_OURS = FAMILIES | MIXTURES
_OURS |= {
    WIDENED: "mixtures.widened:Widened",
    ADAPTED: "neural.adaptation.model:Adapted",
    "@backoff": "baselines.ngrams.backoff:BackoffModel",
}
ENTRY_POINTS = "lmduel.models"

_registered: dict[str, type[Model]] = {}


def register(name: str, model: type[Model]) -> None:
    """Let specs in this process call a class by `name`. Its rows are never taken from the cache."""
    if is_ours(name) or not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"{name} is taken or is not one word; choose another name")
    _registered[name] = _checked(model, name)


def is_ours(family: str) -> bool:
    return family in _OURS or family == OUTSIDE


def is_registered(family: str) -> bool:
    return family in _registered


def family_class(family: str) -> type[Model]:
    if family in _OURS:
        module, name = _OURS[family].split(":")
        return getattr(importlib.import_module(f"lmduel.{module}"), name)
    if family == OUTSIDE:
        raise InputError(f"{OUTSIDE} can be a row of a run, but cannot be trained or saved")
    if family in _registered:
        return _registered[family]
    path, _, name = family.rpartition(":")
    if path:
        return _checked(getattr(import_file(path), name, None), family)
    plug_ins = metadata.entry_points(group=ENTRY_POINTS)
    if family not in plug_ins.names:
        known = ", ".join([*FAMILIES, OUTSIDE, *_registered, *sorted(plug_ins.names)])
        raise InputError(f"{family} is not a model family; use FILE.py:Class or one of {known}")
    with importing(family):
        found = plug_ins[family].load()
    return _checked(found, family)


def _checked(found: object, family: str) -> type[Model]:
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"{family} is not a subclass of lmduel.Model")
    if missing := sorted(found.__abstractmethods__):
        raise InputError(f"{family} must define {' and '.join(missing)}")
    return found


def stored_name(model: Model) -> str:
    kind = type(model)
    place = f"{kind.__module__.removeprefix('lmduel.')}:{kind.__name__}"
    return next((name for name, ours in _OURS.items() if ours == place), f"class {kind.__name__}")


def stored_class(name: str) -> type[Model]:
    """A model file never makes code run: a user's class must be imported or installed already."""
    if name in _OURS:
        return family_class(name)
    name = name.removeprefix("class ")
    for plug_in in metadata.entry_points(group=ENTRY_POINTS):
        if plug_in.attr == name:
            return family_class(plug_in.name)
    known = [kind for kind in _subclasses(Model) if kind.__name__ == name]
    known = [kind for kind in known if not kind.__module__.startswith("lmduel.")]
    if not known:
        raise InputError(f"this model is of your own class {name}; name its file with --code")
    return known[-1]


def _subclasses(kind: Any) -> Iterator[type[Model]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
