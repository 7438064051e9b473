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
class RecurrentState:
    history: bytes
    hidden_state: "list[Tensor]" = field(compare=False, repr=False)
    hidden: "Tensor" = field(compare=False, repr=False)  # what the output layer is given next


class RecurrentModel(NeuralModel):
    def state_after(self, history: Ids) -> RecurrentState:
        return self._read(history.astype(np.int32), 0, [])

    def state_following(self, state: Any, word: int) -> RecurrentState:
        history = np.append(np.frombuffer(state.history, np.int32), np.int32(word))
        return self._read(history, len(history), state.hidden_state)

    def decoder_advance(self, states: States, words: Ids) -> tuple[Floats, Array]:
        if not len(words):
            return np.empty(0), as_states([])
        scores = self.network.log_probs_after([state.hidden for state in states], words)
        return scores, as_states(map(self.state_following, states, words))

    def distribution_at(self, state: Any) -> Floats:
        return self.network.distribution_after(state.hidden)

    def _read(self, history: Ids, start: int, hidden_state: "list[Tensor]") -> RecurrentState:
        with ONE_AT_A_TIME:
            hidden = self.network.hidden_after(history, start, hidden_state)
            return RecurrentState(history.tobytes(), self.network.hidden_state, hidden)
