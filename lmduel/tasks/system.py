"""What the tasks have in common."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from lmduel.model import Fittable, State

Task = Literal["translation", "sentiment"]
FILE_KINDS: dict[Task, str] = {"translation": "translator", "sentiment": "classifier"}


@dataclass(frozen=True)
class Conditions:
    """How a fit is to be made, whatever its data."""

    seed: int = 0
    device: str = "auto"
    checkpoint: Path | None = None
    time_budget: float | None = None


class System(Fittable[Any]):
    """A translator or a classifier. Its `parts` are fitted, and in place before `fit`."""

    task: ClassVar[Task]

    def check(self, data: Any) -> None:
        """Raise `InputError` if this data makes the settings impossible. Runs before any fit."""

    @abstractmethod
    def fit(self, data: Any, conditions: Conditions) -> None:
        """`data` is all that a fit may see, and holds no test text."""

    @abstractmethod
    def outputs(self, inputs: Any) -> State:
        """What it makes of a split, as arrays that can be stored."""

    def validation_outputs(self, inputs: Any) -> State:
        """The same for the validation split, on which it may have been tuned."""
        return self.outputs(inputs)

    def state(self) -> State:
        """Every system can be saved. A subclass adds its own arrays."""
        return {}

    def restore(self, state: State) -> None:
        pass


def cell_name(cell: tuple[str, str]) -> str:
    return " → ".join(cell)
