"""A trained network that adapts to the text it scores: `cache=` and `dynamic=` on any network.

The network is a part, so it is trained once for all the rows that use it.
"""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Floats, Ids
from lmduel._util.memory import require_memory
from lmduel._util.tensorfile import refusing_damage
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import ONE_AT_A_TIME, Kind, Model, Settings, State, Training
from lmduel.neural.family import NeuralModel

if TYPE_CHECKING:
    from lmduel.neural.adaptation.reading import Reading

_DYNAMIC_BYTES = 24  # for each weight: its copy, gradients, step sizes and steps


class AdaptationSettings(Settings):
    cache: int = Field(default=0, ge=0, le=100_000)  # how many hidden states it remembers
    dynamic: bool = False


class Adapted(Model):
    settings: AdaptationSettings
    kind: Kind = "neural"
    needs_valid = True

    def __init__(self, vocabulary: Vocabulary, settings: Settings | None = None) -> None:
        super().__init__(vocabulary, settings)
        self.arrays = State()
        self._last: Reading | None = None  # of the last history, which the next often continues

    @property
    def base(self) -> NeuralModel:
        assert isinstance(self.parts[0], NeuralModel)
        return self.parts[0]

    def fit(self, data: Training) -> None:
        from lmduel.neural.adaptation.tuning import tuned_cache, tuned_learning

        self.parts, learning = list(data.parts), None
        self.move_to(data.device)
        if self.settings.dynamic:
            weights = self.base.parameters()
            job = f"dynamic evaluation of {weights:,} weights"
            require_memory(_DYNAMIC_BYTES * weights, job, "use cache= alone")
            learning = tuned_learning(self.base, data.train, data.valid)
            self.details["dynamic_rate"] = learning.rate
            self.arrays["rate"] = np.array([learning.rate])
            for number, size in enumerate(learning.step_sizes):
                self.arrays[f"step_sizes.{number}"] = size.cpu().contiguous().numpy()
        if self.settings.cache:
            tuned = tuned_cache(self.base, learning, self.settings.cache, data.train, data.valid)
            self.arrays["centre"], self.arrays["coefficients"] = (t.cpu().numpy() for t in tuned)
            self.details["cache_coefficients"] = self.arrays["coefficients"].tolist()
        self.details["device"] = self.base.network.device_name()

    @refusing_damage("the network's adaptation cannot be built from its file")
    def _new_reading(self, learns: bool = True) -> "Reading":
        import torch

        from lmduel.neural.adaptation.neural_cache import NeuralCache
        from lmduel.neural.adaptation.reading import Learning, Reading

        network, learning, cache = self.base.network, None, None
        tensors = {k: torch.from_numpy(v).to(network.device) for k, v in self.arrays.items()}
        if self.settings.dynamic and learns:
            sizes = [
                tensors[f"step_sizes.{number}"].view(weight.shape)
                for number, weight in enumerate(network.parameters())
            ]
            learning = Learning(float(tensors["rate"]), sizes)
        if self.settings.cache:
            cache = NeuralCache(self.settings.cache, tensors["centre"], tensors["coefficients"])
        return Reading(self.base, learning, cache)

    def log_probs(self, ids: Ids) -> Floats:
        from lmduel.neural.adaptation.dynamic import SEGMENT

        # What a last segment teaches is never used, and most lines are one segment.
        learns = len(self.base.network.segments(0, len(ids), SEGMENT)) > 1
        with ONE_AT_A_TIME:
            return self._new_reading(learns).log_probs(ids)

    def distribution(self, history: Ids) -> Floats:
        with ONE_AT_A_TIME:
            reading, self._last = self._last, None  # an interrupted reading is of no use
            if not (reading and reading.can_continue_to(history)):
                reading = self._new_reading()
            probs = reading.distribution(history)
            self._last = reading
        return probs

    def state(self) -> State:
        return self.arrays

    def restore(self, state: State) -> None:
        self.arrays = {name: array.copy() for name, array in state.items()}  # not the file's

    def move_to(self, device: str) -> None:
        super().move_to(device)
        self._last = None
