"""Suites: the rows of a table, as data."""

import itertools
import math
import tomllib
from collections.abc import Callable
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from lmduel._util.files import PathLike
from lmduel._util.sizes import parse_size
from lmduel.corpora.sources import open_text
from lmduel.errors import InputError, first_problem
from lmduel.harness.specs.spec import Spec, mixture, parse
from lmduel.model import spec_text
from lmduel.tasks.system import Task

_BUILT_IN = resources.files("lmduel.harness.specs") / "suites"
_MOST_CANDIDATES = 1000


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class SuiteRow(Strict):
    name: str = ""
    model: str | None = None
    sweep: dict[str, list[Any]] = {}
    max_size: str | int | None = None  # of the setting that a sweep may choose
    mix: list[str] = []  # names of earlier rows, or specs
    weights: Literal["tuned", "bins", "context"] | list[float] = "tuned"
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    published: dict[Literal["train", "valid", "test"], float] = {}

    @property
    def max_bytes(self) -> int | None:
        return None if self.max_size is None else parse_size(self.max_size, "max_size")


class Suite(Strict):
    name: str = ""
    corpus: str | None = None  # the default one, and the one that `published` speaks of
    text: dict[str, Any] = {}
    never_seen: bool = False
    published_note: str = ""
    rows: list[SuiteRow] = Field(default=[], validation_alias=AliasChoices("row", "rows"))

    def with_models(self, models: list[str]) -> "Suite":
        added = [SuiteRow(name=model, model=model) for model in dict.fromkeys(models)]
        return self.model_copy(update={"rows": [*self.rows, *added]})

    def resolved(self, folder: Path = Path()) -> "Suite":
        """Checked, with every name and key written out and paths as seen from here."""
        rows: dict[str, SuiteRow] = {}
        for row in self.rows:
            name = row.name or row.model or "+".join(row.mix)
            if (row.model is not None) == bool(row.mix):
                raise InputError(f"the row '{name}' needs either model or mix")
            if (row.weights != "tuned" and not row.mix) or (row.sweep and row.mix):
                raise InputError(f"the row '{name}': weights go with mix, and sweep with model")
            if row.max_bytes and not row.sweep:
                raise InputError(f"the row '{name}': max_size goes with sweep")
            if name in rows:
                raise InputError(f"two rows are named {name}")
            first = {key: values[0] for key, values in row.sweep.items() if values}
            model = None if row.model is None else str(parse(row.model, folder, first))
            mix = [part if part in rows else _as_spec(part, name, folder) for part in row.mix]
            rows[name] = row.model_copy(update={"name": name, "model": model, "mix": mix})
        if not rows:
            raise InputError(f"the suite {self.name} has no [[row]]")
        return self.model_copy(update={"rows": list(rows.values())})

    def rewritten(self, change: Callable[[Spec], Spec]) -> "Suite":
        """With `change` made to each spec, except in a sweep, whose candidates it may not suit."""
        rows: dict[str, SuiteRow] = {}
        for row in self.rows:
            model = str(change(parse(row.model))) if row.model and not row.sweep else row.model
            mix = [part if part in rows else str(change(parse(part))) for part in row.mix]
            rows[row.name] = row.model_copy(update={"model": model, "mix": mix})
        return self.model_copy(update={"rows": list(rows.values())})

    def task(self) -> Task | None:
        """None for language modelling."""
        tasks = set().union(*(spec.tasks for spec in self.specs({}).values()))
        if len(tasks) > 1:
            names = sorted(task or "language modelling" for task in tasks)
            raise InputError(
                f"a run's rows must share one task, and these are for {' and '.join(names)}"
            )
        return tasks.pop()

    def candidates(self) -> dict[str, dict[str, Spec]]:
        """For each row that sweeps, its specs by the settings that tell them apart."""
        return {row.name: _candidates(row) for row in self.rows if row.sweep}

    def specs(self, winners: dict[str, Spec]) -> dict[str, Spec]:
        specs: dict[str, Spec] = {}
        for row in self.rows:
            if row.model:
                specs[row.name] = winners.get(row.name) or parse(row.model)
            else:
                parts = [specs.get(part) or parse(part) for part in row.mix]
                specs[row.name] = replace(mixture(parts, row.weights), name=row.name)
        return specs


def _as_spec(part: str, row: str, folder: Path) -> str:
    try:
        return str(parse(part, folder))
    except InputError as error:
        raise InputError(
            f"the row '{row}' mixes {part}, which is no earlier row; {error}"
        ) from None


def _candidates(row: SuiteRow) -> dict[str, Spec]:
    if not 0 < math.prod(map(len, row.sweep.values())) <= _MOST_CANDIDATES:
        raise InputError(f"the sweep of {row.name} must have 1 to {_MOST_CANDIDATES} combinations")
    grid = [
        dict(zip(row.sweep, values, strict=True))
        for values in itertools.product(*row.sweep.values())
    ]
    return {spec_text("", keys)[1:]: parse(row.model or "", changes=keys) for keys in grid}


def built_in_suites() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUILT_IN.iterdir())


def load_suite(source: PathLike) -> Suite:
    path = Path(source)
    if is_built_in := source in built_in_suites():
        text = (_BUILT_IN / f"{source}.toml").read_text(encoding="utf-8")
    elif not path.is_file():
        raise InputError(f"{source} is neither a file nor one of {', '.join(built_in_suites())}")
    else:
        with open_text(path, "utf-8-sig") as file:
            text = file.read()
    try:
        suite = Suite.model_validate({"name": path.stem} | tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not TOML: {error}") from None
    except ValidationError as error:
        raise InputError(f"{source}: {first_problem(error)}") from None
    if is_built_in or not suite.rows:
        return suite.resolved() if suite.rows else suite

    def beside(value: Any) -> Any:
        return (
            str(path.parent / value)
            if isinstance(value, str) and (path.parent / value).exists()
            else value
        )

    files = {
        key: beside(value) for key, value in suite.text.items() if key in ("vocab", "tokenizer")
    }
    moved = suite.model_copy(update={"corpus": beside(suite.corpus), "text": suite.text | files})
    return moved.resolved(path.parent)
