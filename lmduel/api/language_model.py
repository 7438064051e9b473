"""A fitted model of any family, put to work. What scoring does not need is imported on use."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lmduel._util.arrays import Array, Ids, highest
from lmduel._util.files import PathLike
from lmduel._util.frames import DataFrame, frame
from lmduel._util.html_table import html_table
from lmduel._util.notebook import shows_progress
from lmduel._util.tensorfile import is_tensor_file
from lmduel.baselines.arpa.kenlm_binary import KenlmBinary, is_kenlm_binary
from lmduel.baselines.arpa.reader import read_arpa
from lmduel.corpora.documents import one_line, records
from lmduel.corpora.sources import Source
from lmduel.corpora.tables import Columns
from lmduel.corpora.tokens import UNK
from lmduel.decoding.beam import likeliest_continuations
from lmduel.decoding.completion import PieceCompleter, WordCompleter, completer_for
from lmduel.decoding.records import score_records
from lmduel.decoding.sampling import draw
from lmduel.decoding.scorer import Scorer
from lmduel.decoding.scoring import Context, Score, totals_of
from lmduel.decoding.steps import Steps
from lmduel.errors import InputError, users_line
from lmduel.harness.cache.loading import load_model
from lmduel.harness.specs.registry import stored_name
from lmduel.harness.specs.user_files import import_file
from lmduel.mixtures.combination import Combination
from lmduel.model import Model, spec_text
from lmduel.neural.word_vectors import WordVectors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmduel.decoding.error_rates import ErrorRates
    from lmduel.decoding.rescoring import Rescored
    from lmduel.neural.family import NeuralModel


def load(path: PathLike, *, device: str = "cpu", code: PathLike | None = None) -> "LanguageModel":
    """An lmduel model, an ARPA file or a KenLM binary. `code` defines a class of your own."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; lmduel export writes a run's row as a model")
    if code is not None:
        import_file(code)
    is_file = Path(path).is_file()
    if is_file and is_kenlm_binary(Path(path)):
        return LanguageModel(KenlmBinary(Path(path)))
    model = load_model(path) if is_file and is_tensor_file(path) else read_arpa(path)
    model.move_to(device)
    return LanguageModel(model)


class LanguageModel:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self._scorer = Scorer(model)
        self._steps = Steps(self._scorer)
        # What a user should know about how it was fitted and written.
        self.notes = list(dict.fromkeys(note for one in model.walk() for note in one.notes))

    def __repr__(self) -> str:
        return f"LanguageModel({', '.join(f'{k}: {v}' for k, v in self._description().items())})"

    def _repr_html_(self) -> str:
        notes = {"notes": "; ".join(self.notes)} if self.notes else {}
        return html_table(self._description() | notes)

    def _description(self) -> dict[str, object]:
        found: dict[str, object] = {"model": _spec_of(self.model)}
        return found | {
            "tokens": self.vocabulary.tokenizer.kind,
            "vocabulary": f"{len(self.vocabulary):,}",
        }

    def save(self, path: PathLike, reference: Ids | None = None) -> None:
        """ARPA for a name ending in .arpa or .arpa.gz, word classes for .classes, else native.

        Where ARPA can only approximate the model, a note gives the change on `reference`.
        """
        from lmduel.api.model_files import write_model

        self.notes += write_model(self.model, Path(path), reference)

    @shows_progress
    def score(
        self,
        text: Source,
        *,
        lines_alone: bool = False,
        fragment: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> Score:
        """Score a file, a folder or a list of lines, as one text unless `lines_alone`.

        With `fragment`, each line is scored alone and with neither `<s>` nor `</s>`.
        """
        return self._scorer.whole(text, _context(lines_alone, fragment), encoding, column)

    def score_batches(
        self,
        text: Source,
        *,
        lines_alone: bool = False,
        fragment: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> Iterator[Score]:
        """`score` for a text of any length, some sentences at a time."""
        return self._scorer.batches(text, _context(lines_alone, fragment), encoding, column)

    @shows_progress
    def totals(self, text: Source, **how: Any) -> dict[str, Any]:
        """The figures of `score`, which takes the same arguments, in constant memory."""
        return totals_of(self.score_batches(text, **how))

    def log10_prob(self, sentence: str, bos: bool = True, eos: bool = True) -> float:
        """Of one sentence, with little overhead."""
        return self._steps.log10_prob(sentence, bos, eos)

    def start(self, bos: bool = True) -> Hashable:
        """The state at the start of a sentence, or without `bos`, before a fragment."""
        return self.model.decoder_start(bos)

    def advance(self, state: Any, word: str | Sequence[str] | Array) -> tuple[Any, Any]:
        """A token's natural log-probability and the state after it; for lists, arrays of both."""
        try:
            if isinstance(word, str):
                return self._steps.advance_one(state, word)
            return self._steps.advance(state, word)
        except TypeError as error:
            if users_line(error):
                raise
            raise InputError("advance takes a state and a string, or a list of each") from error

    def word_surprisals(
        self,
        text: Source,
        *,
        lines_alone: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> DataFrame:
        """A row for each word, in bits, with the correction for a space that leads the next."""
        score = self.score(text, lines_alone=lines_alone, encoding=encoding, column=column)
        return frame(self.word_columns(score, lines_alone))

    def word_columns(self, score: Score, lines_alone: bool) -> dict[str, Array]:
        """`word_surprisals` as plain columns, for a text that has been scored."""
        from lmduel.decoding.surprisal import word_columns

        return word_columns(self.model, score, lines_alone)

    @shows_progress
    def score_records(
        self,
        text: Source,
        *,
        id: str | None = None,
        against: "LanguageModel | None" = None,
        fragment: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> DataFrame:
        """A row for each record of a table, or else for each line, scored on its own."""
        how: dict[str, Any] = {"fragment": fragment, "encoding": encoding, "column": column}
        return frame(list(self.scored_records(text, id=id, against=against, **how)))

    def scored_records(
        self,
        text: Source,
        *,
        id: str | None = None,
        against: "LanguageModel | None" = None,
        fragment: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """`score_records` as dictionaries, in constant memory."""
        found = records(text, encoding, Columns(column, id), self.vocabulary.tokenizer.is_verbatim)
        other = against._scorer if against else None
        return score_records(self._scorer, found, _context(True, fragment), other)

    def tokenize(
        self,
        text: Source,
        *,
        lines_alone: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> list[str]:
        """Each sentence as the model sees it, with spaces between tokens, as a decoder needs it."""
        reader = self._scorer.reader(_context(lines_alone, False))
        tokens = self.vocabulary.as_written(reader.read(text, encoding, column, lines_alone))
        return [" ".join(sentence) for sentence in tokens.sentences()]

    def next_words(self, context: str = "", top: int = 10, prefix: str = "") -> dict[str, float]:
        """The likeliest tokens after the start of a sentence, or words that begin with `prefix`."""
        _require_positive(top=top)
        if prefix:
            if prefix.split() != [prefix]:
                raise InputError("--prefix is the start of one word; the rest goes in the context")
            return self._completer.complete(one_line(context), prefix, top)
        probs = np.array(self.model.distribution(self.vocabulary.history(one_line(context))), float)
        probs[UNK] *= math.exp(self._scorer.log_share)
        ranked = highest(probs, top)
        return {self.vocabulary.words[word]: float(probs[word]) for word in ranked}

    @cached_property
    def _completer(self) -> WordCompleter | PieceCompleter:
        return completer_for(self.model)

    def predict(self, context: str = "", top: int = 10, prefix: str = "") -> DataFrame:
        """`next_words` as a table."""
        found = self.next_words(context, top, prefix)
        return frame({"word": list(found), "probability": list(found.values())})

    def sample(
        self,
        prompt: str = "",
        *,
        count: int = 1,
        length: int = 50,
        temperature: float = 1,
        top_k: int | None = None,
        beam: int | None = None,
        seed: int = 0,
    ) -> list[str]:
        """The prompt, continued to the end of a sentence or for `length` tokens."""
        _require_positive(count=count, length=length, top_k=top_k, beam=beam)
        if not 0 <= temperature < math.inf or not 0 <= seed < 2**32:
            raise InputError("--temperature and --seed must be 0 or more")
        prompt = one_line(prompt)
        history, rng = self.vocabulary.history(prompt), np.random.RandomState(seed)
        state = self.model.state_after(history)
        if beam:
            found = likeliest_continuations(self.model, state, length, max(beam, count))[:count]
        else:
            found = [draw(self.model, state, length, temperature, top_k, rng) for _ in range(count)]
        return [self._continued(prompt, history, ids) for ids in found]

    def _continued(self, prompt: str, history: Ids, added: Ids) -> str:
        """The prompt as it was typed, and then what follows it."""
        tokenizer, words = self.vocabulary.tokenizer, self.vocabulary.words
        # How a token joins on depends on those before it, of which <unk> has no text to give.
        last = [words[k] for k in history.tolist() if k not in (UNK, self.vocabulary.eos)]
        ending = [words[k] for k in added.tolist() if k != self.vocabulary.eos]
        before, both = tokenizer.join([last, last + ending])
        if tokenizer.kind in ("chars", "bytes") or tokenizer.is_verbatim:
            return prompt + both.removeprefix(before)
        gap = "" if last else " "
        return (prompt.strip() + gap + both.removeprefix(before)).strip()

    def rescore(
        self, hypotheses: Source, weight: float = 1, encoding: str = "utf-8", **how: Any
    ) -> DataFrame:
        """Each list in its new order. It takes the keywords of `rescored` too."""
        return frame(self.rescored(hypotheses, weight=weight, encoding=encoding, **how).records)

    def error_rates(self, hypotheses: Source, references: Source, **how: Any) -> "ErrorRates":
        """Before rescoring, after it and at best. It takes the keywords of `rescored` too."""
        rates = self.rescored(hypotheses, references=references, **how).rates
        assert rates
        return rates

    @shows_progress
    def rescored(
        self,
        hypotheses: Source,
        *,
        references: Source | None = None,
        tune: tuple[Source, Source] | None = None,
        weight: float = 1,
        model_weight: float | None = None,
        word_penalty: float | None = None,
        encoding: str = "utf-8",
    ) -> "Rescored":
        """`tune` is other lists and their references. What a user should know joins `notes`."""
        from lmduel.decoding.nbest import Weights
        from lmduel.decoding.rescoring import rescore

        if tune and (model_weight, word_penalty) != (None, None):
            raise InputError("--tune chooses --model-weight and --word-penalty; leave those out")
        weights = Weights(weight, 1 if model_weight is None else model_weight, word_penalty or 0)
        found = rescore(self.model, hypotheses, references, tune, weights, encoding)
        self.notes += [note for note in found.notes if note not in self.notes]
        return found

    @property
    def embeddings(self) -> WordVectors:
        network = self._network("embeddings")
        return WordVectors(network.vocabulary, network.vectors())

    def neighbors(self, word: str, top: int = 10) -> DataFrame:
        _require_positive(top=top)
        found = self.embeddings.nearest(word, top)
        return frame({"word": list(found), "cosine": list(found.values())})

    def save_vectors(self, path: PathLike) -> None:
        self.embeddings.write(path)

    def plot_vectors(self, path: PathLike | None = None, words: Sequence[str] = ()) -> "Figure":
        """The given words, or the 150 commonest."""
        from lmduel.reports.plots import plotted, word_map

        embeddings = self.embeddings
        shown = list(dict.fromkeys(words)) or embeddings.vocabulary.words[:150]
        return plotted(word_map(shown, *embeddings.map_of(shown)), path)

    def plot_training(self, path: PathLike | None = None) -> "Figure":
        from lmduel.reports.plots import plotted, training_curves

        trained = (one for one in self.model.walk() if "curve" in one.details)
        if (network := next(trained, None)) is None:
            raise InputError("this model has no training curve; use a neural model that trains")
        return plotted(training_curves({"": network.details["curve"]}), path)

    def _network(self, wanted: str) -> "NeuralModel":
        from lmduel.neural.family import NeuralModel

        for one in self.model.walk():
            if isinstance(one, NeuralModel):
                return one
        raise InputError(f"this model has no {wanted}; use a neural model")


def _spec_of(model: Model) -> str:
    """Near enough to recognise it by."""
    if isinstance(model, Combination):
        return " + ".join(dict.fromkeys(map(_spec_of, model.parts)))
    return spec_text(stored_name(model), model.settings.model_dump(exclude_defaults=True))


def _context(lines_alone: bool, fragment: bool) -> Context:
    if fragment:
        return "fragment"
    return "line" if lines_alone else "text"


def _require_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise InputError(f"--{name.replace('_', '-')} must be at least 1, not {value}")
