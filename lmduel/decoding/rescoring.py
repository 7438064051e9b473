"""One model on n-best lists: tune its weight on some, then rank and judge others."""

from dataclasses import dataclass

from lmduel._util import progress
from lmduel._util.frames import Records
from lmduel.corpora.sources import Source
from lmduel.decoding.error_rates import ErrorRates
from lmduel.decoding.judged_lists import JudgedLists
from lmduel.decoding.nbest import Lists, Weights, log10_probs_of, ranked
from lmduel.model import Model

WithReferences = tuple[Source, Source]


@dataclass(frozen=True)
class Rescored:
    records: Records
    rates: ErrorRates | None  # where there were references
    notes: list[str]


def rescore(
    model: Model,
    hypotheses: Source,
    references: Source | None,
    tune: WithReferences | None,
    weights: Weights,
    encoding: str,
) -> Rescored:
    how = encoding, model.vocabulary.tokenizer.is_verbatim
    judged = None if references is None else JudgedLists.read(hypotheses, references, *how)
    lists = judged.lists if judged else Lists.read(hypotheses, *how)
    notes = list(lists.notes)
    if tune:
        tuning = JudgedLists.read(*tune, *how)
        if judged:
            judged.require_apart_from(tuning)
        weights, rates, said = tuned_on(model, tuning, weights.score)
        notes += [*tuning.lists.notes, *said]
        notes.append(
            f"--model-weight {weights.model:g} --word-penalty {weights.word_penalty:g} take the "
            f"word error rate of the tuning lists from {rates.before:.2%} to {rates.after:.2%}"
        )
    log10_probs, said = log10_probs_of(model, lists)
    found = judged.rates(log10_probs, weights) if judged else None
    return Rescored(ranked(lists, log10_probs, weights), found, list(dict.fromkeys(notes + said)))


def tuned_on(
    model: Model, judged: JudgedLists, score_weight: float
) -> tuple[Weights, ErrorRates, list[str]]:
    with progress.within("lists to tune on"):
        log10_probs, notes = log10_probs_of(model, judged.lists)
        weights = judged.tuned(log10_probs, score_weight)
    return weights, judged.rates(log10_probs, weights), notes
