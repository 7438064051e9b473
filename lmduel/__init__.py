"""Settle which language model is better on a given text.

Names are imported when first used, so that `lmduel --help` loads no numerical library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmduel.api.language_model import LanguageModel as LanguageModel
    from lmduel.api.language_model import load as load
    from lmduel.api.runs import Run as Run
    from lmduel.api.runs import export as export
    from lmduel.api.runs import report as report
    from lmduel.api.runs import run as run
    from lmduel.api.studies import learning_curve as learning_curve
    from lmduel.api.studies import transfer as transfer
    from lmduel.api.training import train as train
    from lmduel.model import Model as Model
    from lmduel.model import Settings as Settings
    from lmduel.model import Training as Training

_HOMES = {
    "api.inventory": ["clear_cache", "describe_corpus", "list_cache", "list_corpora"],
    "api.language_model": ["LanguageModel", "load"],
    "api.runs": ["Run", "export", "report", "run"],
    "api.studies": ["learning_curve", "transfer"],
    "api.tracking": ["add_to_history", "assert_no_regression", "baseline", "check", "history"],
    "api.training": ["train"],
    "corpora.corpus": ["Corpus"],
    "corpora.loading": ["load_corpus"],
    "errors": ["InputError", "LmduelError", "ModelError"],
    "harness.registry": ["register"],
    "model": ["Model", "Settings", "Training"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("lmduel")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"lmduel.{home}"), name)
    raise AttributeError(f"lmduel has no attribute {name}")


def __dir__() -> list[str]:
    return __all__
