"""What mixtures and corrections share: their figures follow from their parts' scores alone."""

from abc import abstractmethod
from collections.abc import Sequence

from lmduel._util.arrays import Floats, Ids
from lmduel.model import Model, Scored


class Combination(Model):
    """It is fitted from `Training.scored`, so its parts need not be at hand, or even exist."""

    needs_valid = True
    kept: Sequence[int] | None = None  # which of the parts it uses; None for all

    @abstractmethod
    def combine(self, ids: Ids, scores: Sequence[Floats], lines_alone: bool = False) -> Floats:
        """Its log-probabilities of a text, from those of the parts that it kept."""

    @abstractmethod
    def combine_by_fold(
        self, valid: Ids, parts_by_fold: Sequence[Sequence[Scored]], lines_alone: bool
    ) -> Floats:
        """(folds, events): as if it had been fitted without each fold. It stays as it is."""

    def as_parts_see(self, ids: Ids) -> Ids:
        return ids

    def log_probs(self, ids: Ids) -> Floats:
        return self.combine(ids, [part.log_probs(self.as_parts_see(ids)) for part in self.parts])

    def forgets_at_sentence_end(self) -> bool:
        return all(part.forgets_at_sentence_end() for part in self.parts)
