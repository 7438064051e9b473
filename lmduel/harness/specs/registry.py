"""From a family's name to its class: ours, an installed plug-in's, or one in a user's file."""

import importlib
import re
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from lmduel.errors import InputError
from lmduel.harness.specs.user_files import import_file, importing
from lmduel.model import Fittable, Model
from lmduel.tasks.system import System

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
SYSTEMS = {
    "word-by-word": "tasks.translation.word_by_word:WordByWord",
    "phrase": "tasks.translation.phrase_based:PhraseBased",
    "seq2seq": "tasks.translation.seq2seq:Seq2Seq",
    "@ensemble": "tasks.translation.combined:Ensemble",
    "@rescored": "tasks.translation.combined:Rescored",
    "svm": "tasks.sentiment.svm:Svm",
    "scl": "tasks.sentiment.scl:Scl",
    "sfa": "tasks.sentiment.sfa:Sfa",
    "mct": "tasks.sentiment.mct:Mct",
    "supervised": "tasks.sentiment.supervised:Supervised",
    "sda": "tasks.sentiment.sda:Sda",
    "autoencoder": "tasks.sentiment.sda:Autoencoder",
    "@vote": "tasks.sentiment.vote:Vote",
}
ENTRY_POINTS = "lmduel.models"

_registered: dict[str, type[Model]] = {}


def register(name: str, model: type[Model]) -> None:
    """Let specs in this process call a class by `name`. Its rows are never taken from the cache."""
    if name in _OURS or name == OUTSIDE or not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"{name} is taken or is not one word; choose another name")
    _registered[name] = _checked(model, name)


def is_ours(family: str) -> bool:
    return family in _OURS or family == OUTSIDE or is_system(family)


def is_system(family: str) -> bool:
    """A user's language model of the same name comes first."""
    return family in SYSTEMS and family not in _registered and family not in _plug_in_names()


@cache
def _plug_in_names() -> set[str]:
    return metadata.entry_points(group=ENTRY_POINTS).names


def definition(family: str) -> type[Fittable[Any]]:
    return system_class(family) if is_system(family) else family_class(family)


def system_class(family: str) -> type[System]:
    if not (find_spec("sacrebleu") and find_spec("sklearn")):
        raise InputError(
            "translation and sentiment need the tasks extra: pip install sacrebleu scikit-learn"
        )
    return _imported(SYSTEMS[family])


def _imported(place: str) -> Any:
    module, name = place.split(":")
    return getattr(importlib.import_module(f"lmduel.{module}"), name)


def is_registered(family: str) -> bool:
    return family in _registered


def family_class(family: str) -> type[Model]:
    if family in _OURS:
        return _imported(_OURS[family])
    if is_system(family):
        raise InputError(
            f"{family} is for {system_class(family).task}, and is no language model; "
            "fit it with lmduel run, and save it with lmduel export"
        )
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
        known += f"; or for other tasks {', '.join(name for name in SYSTEMS if name[0] != '@')}"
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


def stored_name(model: Fittable[Any]) -> str:
    kind = type(model)
    place = f"{kind.__module__.removeprefix('lmduel.')}:{kind.__name__}"
    known = _OURS | SYSTEMS
    return next((name for name, ours in known.items() if ours == place), f"class {kind.__name__}")


def stored_class(name: str) -> type[Fittable[Any]]:
    """A model file never makes code run: a user's class must be imported or installed already."""
    if name in _OURS:
        return family_class(name)
    if name in SYSTEMS:
        return system_class(name)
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
