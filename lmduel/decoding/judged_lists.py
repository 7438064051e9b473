"""N-best lists with the word errors of each hypothesis, and the weights that give the fewest."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel._util.compiled import kernel
from lmduel.corpora.characters import composed
from lmduel.corpora.sources import Source, name_of
from lmduel.decoding.casing import are_in_capitals
from lmduel.decoding.error_rates import ErrorRates
from lmduel.decoding.nbest import Lists, Weights, weighted
from lmduel.decoding.nbest_formats import spoken_words
from lmduel.decoding.references import read_references
from lmduel.errors import InputError
from lmduel.evaluation import margin_of_mean

_GRID = 61  # values of each weight


@dataclass(frozen=True)
class JudgedLists:
    lists: Lists
    errors: Array  # of each hypothesis: substitutions, deletions and insertions
    words: Array  # of each reference
    utterances: frozenset[tuple[str, ...]]  # each id with its reference's words

    @staticmethod
    def read(
        hypotheses: Source, references: Source, encoding: str, verbatim: bool
    ) -> "JudgedLists":
        lists = Lists.read(hypotheses, encoding, verbatim)
        said, others = read_references(references, lists.ids, encoding)
        name, texts, notes = name_of(references), lists.texts, list(lists.notes)
        if others:
            notes.append(f"{others:,} references in {name} have no list, and are left out")
        if are_in_capitals(said) != are_in_capitals(texts):
            notes.append(f"{name} and its lists are not in the same case, so case is ignored")
            said, texts = ([text.casefold() for text in some] for some in (said, texts))
        words = np.array([len(spoken_words(text)) for text in said])
        if not words.any():
            raise InputError(f"the references in {name} have no words")
        progress.report("counting errors")
        errors = _errors(np.repeat(np.array(said, object), np.diff(lists.starts)).tolist(), texts)
        pairs = zip(lists.ids, said, strict=True)
        utterances = frozenset((name, *text.casefold().split()) for name, text in pairs)
        return JudgedLists(replace(lists, notes=notes), errors, words, utterances)

    def require_apart_from(self, other: "JudgedLists") -> None:
        """Lists that are numbered from 0 in both may share a "thank you" by chance."""
        if len(self.utterances & other.utterances) > len(self.utterances) / 100:
            raise InputError(
                "some lists are both tuned on and tested, which would flatter the model; "
                "tune on others"
            )

    def errors_of_winners(self, totals: Floats) -> Array:
        return self.errors[_winners(totals, self.lists.starts)]

    def rates(self, log10_probs: Floats, weights: Weights) -> ErrorRates:
        before = self.errors_of_winners(weighted(self.lists.scores, weights.score or 1))
        after = self.errors_of_winners(weights.totals(self.lists, log10_probs))
        oracle = np.minimum.reduceat(self.errors, self.lists.starts[:-1])
        after_low, after_high = self._interval(after)
        change_low, change_high = self._interval(after - before)
        return ErrorRates(
            before=self._rate(before),
            after=self._rate(after),
            oracle=self._rate(oracle),
            after_low=after_low,
            after_high=after_high,
            change=self._rate(after - before),
            change_low=change_low,
            change_high=change_high,
            model_weight=weights.model,
            word_penalty=weights.word_penalty,
            lists=len(self.words),
            words=int(self.words.sum()),
        )

    def _rate(self, errors: Array) -> float:
        return float(errors.sum() / self.words.sum())

    def _interval(self, errors: Array) -> tuple[float, float] | tuple[None, None]:
        """Lists are resampled in blocks, since those of one speaker are not independent."""
        rate = self._rate(errors)
        margin = margin_of_mean(errors - rate * self.words) / float(self.words.mean())
        return (rate - margin, rate + margin) if math.isfinite(margin) else (None, None)

    def tuned(self, log10_probs: Floats, score_weight: float) -> Weights:
        """The middle of the best region of a grid, which holds up better than its best point."""
        progress.report("tuning the weights")
        scores, lengths = weighted(self.lists.scores, score_weight), self.lists.lengths
        finite = np.nan_to_num(log10_probs, neginf=0)
        spread = self._spread(scores) or 1
        balance, per_word = (
            spread / (self._spread(log10_probs) or 1),
            -finite.sum() / max(lengths.sum(), 1),
        )
        # A penalty must be able to make up for what the model charges for each word.
        model_weights = balance * np.r_[0, np.geomspace(0.01, 30, _GRID - 1)]
        penalties = np.outer(model_weights * per_word + spread, np.linspace(-1.5, 1.5, _GRID))
        errors = np.empty((_GRID, _GRID))
        for row, model_weight in enumerate(model_weights):
            totals = scores + weighted(log10_probs, model_weight)
            errors[row] = [
                self.errors_of_winners(totals - p * lengths).sum() for p in penalties[row]
            ]
        around = np.lib.stride_tricks.sliding_window_view(np.pad(errors, 2, "edge"), (5, 5))
        ranking = np.lexsort((np.abs(penalties).ravel(), (around.mean((2, 3)) + errors).ravel()))
        row, column = divmod(int(ranking[0]), _GRID)
        best = model_weights[row], penalties[row, column]
        return Weights(score_weight, *(float(f"{value:.4g}") for value in best))

    def _spread(self, values: Floats) -> float:
        """How far below the best of its list a hypothesis typically is."""
        starts = self.lists.starts
        with np.errstate(invalid="ignore"):
            gaps = np.repeat(np.maximum.reduceat(values, starts[:-1]), np.diff(starts)) - values
        gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
        return float(np.median(gaps)) if len(gaps) else 0.0


def _errors(references: list[str], hypotheses: list[str]) -> Array:
    import jiwer

    def as_words(texts: list[str]) -> list[list[str]]:
        return [spoken_words(composed(text)) for text in texts]

    found = jiwer.process_words(references, hypotheses, as_words, as_words)  # type: ignore[arg-type]
    return np.array(
        [
            sum(
                max(run.ref_end_idx - run.ref_start_idx, run.hyp_end_idx - run.hyp_start_idx)
                for run in alignment
                if run.type != "equal"
            )
            for alignment in found.alignments
        ]
    )


@kernel
def _winners(totals: Floats, starts: Array) -> Array:
    """Of equals, the first."""
    winners = starts[:-1].copy()
    for number in range(len(winners)):
        for at in range(starts[number], starts[number + 1]):
            if totals[at] > totals[winners[number]]:
                winners[number] = at
    return winners
