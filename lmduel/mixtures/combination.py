"""What mixtures and corrections share: their figures follow from their parts' scores alone."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.model import Model, Scored, States, as_states


class Combination(Model):
    """It is fitted from `Training.scored`, so its parts need not be at hand, or even exist."""

    needs_valid = True
    kept: Sequence[int] | None = None  # which of the parts it uses; None for all
    context_length = 0  # how many events back it looks itself

    @abstractmethod
    def combine(self, ids: Ids, scores: Sequence[Floats], lines_alone: bool = False) -> Floats:
        """Its log-probabilities of a text, from those of the parts that it kept."""

    @abstractmethod
    def combine_by_fold(
        self, valid: Ids, parts_by_fold: Sequence[Sequence[Scored]], lines_alone: bool
    ) -> Floats:
        """(folds, events): as if it had been fitted without each fold. It stays as it is."""

    @abstractmethod
    def combine_distributions(self, recent: Ids, probs: Sequence[Floats]) -> Floats:
        """After a history that ends so, from the distributions of the parts that it kept."""

    def combine_steps(self, recent: Sequence[Ids], words: Ids, scores: Sequence[Floats]) -> Floats:
        """`combine` for words that each have a history of their own."""
        return self.combine(words, scores)

    def as_parts_see(self, ids: Ids) -> Ids:
        return ids

    def log_probs(self, ids: Ids) -> Floats:
        return self.combine(ids, [part.log_probs(self.as_parts_see(ids)) for part in self.parts])

    def forgets_at_sentence_end(self) -> bool:
        return all(part.forgets_at_sentence_end() for part in self.parts)

    def distribution(self, history: Ids) -> Floats:
        probs = [part.distribution(self.as_parts_see(history)) for part in self.parts]
        return self.combine_distributions(self._recent(history), probs)

    def longest_context(self) -> int | None:
        lengths = [part.longest_context() for part in self.parts]
        return None if None in lengths else max([self.context_length, *filter(None, lengths)])

    def _recent(self, history: Ids) -> Ids:
        return history[max(0, len(history) - self.context_length) :].astype(np.int32)

    def state_after(self, history: Ids) -> Hashable:
        """The words that it needs itself, and then each part's state."""
        states = (part.state_after(self.as_parts_see(history)) for part in self.parts)
        return self._recent(history).tobytes(), *states

    def state_following(self, state: Any, word: int) -> Hashable:
        (seen,) = self.as_parts_see(np.array([word], np.int32)).tolist()
        pairs = zip(self.parts, state[1:], strict=True)
        return self._own_state(state, word), *(
            part.state_following(one, seen) for part, one in pairs
        )

    def _own_state(self, state: Any, word: int) -> bytes:
        if not self.context_length:
            return b""
        return self._recent(np.append(np.frombuffer(state[0], np.int32), word)).tobytes()

    def decoder_advance(self, states: States, words: Ids) -> tuple[Floats, Array]:
        recent = [np.frombuffer(state[0], np.int32) for state in states]
        steps = [
            part.decoder_advance(as_states(state[at] for state in states), self.as_parts_see(words))
            for at, part in enumerate(self.parts, 1)
        ]
        own = map(self._own_state, states, words)
        after = zip(own, *(new.tolist() for _, new in steps), strict=True)
        return self.combine_steps(recent, words, [scores for scores, _ in steps]), as_states(after)

    def distribution_at(self, state: Any) -> Floats:
        probs = [part.distribution_at(one) for part, one in zip(self.parts, state[1:], strict=True)]
        return self.combine_distributions(np.frombuffer(state[0], np.int32), probs)
