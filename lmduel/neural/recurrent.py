"""A network read word by word. States carry its hidden state, so that nothing is read twice."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.model import ONE_AT_A_TIME, States, as_states
from lmduel.neural.family import NeuralModel

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Carried:
    history: bytes
    hidden_state: "list[Tensor]" = field(compare=False, repr=False)
    features: "Tensor" = field(compare=False, repr=False)  # what the output layer is given next


class RecurrentModel(NeuralModel):
    def state_after(self, history: Ids) -> Carried:
        return self._read(history.astype(np.int32), 0, [])

    def state_following(self, state: Any, word: int) -> Carried:
        history = np.append(np.frombuffer(state.history, np.int32), np.int32(word))
        return self._read(history, len(history), state.hidden_state)

    def decoder_advance(self, states: States, words: Ids) -> tuple[Floats, Array]:
        if not len(words):
            return np.empty(0), as_states([])
        scores = self.network.log_probs_after([state.features for state in states], words)
        return scores, as_states(map(self.state_following, states, words))

    def distribution_at(self, state: Any) -> Floats:
        return self.network.distribution_after(state.features)

    def _read(self, history: Ids, start: int, hidden_state: "list[Tensor]") -> Carried:
        with ONE_AT_A_TIME:
            features = self.network.features_after(history, start, hidden_state)
            return Carried(history.tobytes(), self.network.hidden_state, features)
