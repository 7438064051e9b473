"""A fitted model of any family, put to work. What scoring does not need is imported on use."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lmduel._util.arrays import Array, Ids, highest
from lmduel._util.files import PathLike
from lmduel._util.frames import DataFrame, Records, frame
from lmduel._util.tensorfile import is_tensor_file
from lmduel.baselines.arpa.reader import read_arpa
from lmduel.corpora.documents import one_line, records
from lmduel.corpora.sources import Source, name_of
from lmduel.corpora.tables import Columns
from lmduel.corpora.tokens import UNK, WRITTEN_UNKNOWNS, Tokens
from lmduel.decoding.beam import beam_search
from lmduel.decoding.records import score_records
from lmduel.decoding.sampling import draw
from lmduel.decoding.scoring import Score
from lmduel.decoding.unknown import log_share_of_one_word
from lmduel.errors import InputError
from lmduel.harness.cache.loading import load_model
from lmduel.harness.specs.user_files import import_file
from lmduel.model import Model
from lmduel.neural.word_vectors import WordVectors

if TYPE_CHECKING:
    from lmduel.neural.family import NeuralModel


def load(path: PathLike, *, device: str = "cpu", code: PathLike | None = None) -> "LanguageModel":
    """An lmduel model or an ARPA file. `code` is the file that defines a class of your own."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; lmduel export writes a run's row as a model")
    if code is not None:
        import_file(code)
    model = load_model(path) if Path(path).is_file() and is_tensor_file(path) else read_arpa(path)
    model.move_to(device)
    return LanguageModel(model)


class LanguageModel:
    def __init__(self, model: Model) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        # What a user should know about how it was fitted and written.
        self.notes = list(dict.fromkeys(note for one in model.walk() for note in one.notes))

    def save(self, path: PathLike, reference: Ids | None = None) -> None:
        """ARPA for a name ending in .arpa or .arpa.gz, word classes for .classes, else native.

        Where ARPA can only approximate the model, a note gives the change on `reference`.
        """
        from lmduel.api.model_files import write_model

        self.notes += write_model(self.model, Path(path), reference)

    def score(
        self,
        text: Source,
        *,
        lines_alone: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> Score:
        """Score a file, a folder or a list of lines, as one text unless `lines_alone`."""
        tokens = self._read(text, lines_alone, encoding, column)
        if not len(tokens):
            raise InputError(f"{name_of(text)} has no text to score")
        return self._charged(Score.of(self.model, tokens, lines_alone))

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

    def score_records(
        self,
        text: Source,
        *,
        id: str | None = None,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> DataFrame:
        """A row for each record of a table, or else for each line, scored on its own."""
        return frame(list(self.scored_records(text, id, encoding, column)))

    def scored_records(
        self, text: Source, id: str | None, encoding: str, column: str | None
    ) -> Iterator[dict[str, Any]]:
        """`score_records` as plain records, each as soon as it is ready."""
        found = records(text, encoding, Columns(column, id), self.vocabulary.tokenizer.is_verbatim)
        return score_records(self.model, found, self._charged)

    def _charged(self, score: Score) -> Score:
        unknown_is = self.vocabulary.unknown_is
        if unknown_is == "as it stands" or not score.oov:
            return score
        return score.charged(self._log_share, WRITTEN_UNKNOWNS if unknown_is == "written" else ())

    @cached_property
    def _log_share(self) -> float:
        return log_share_of_one_word(self.model)

    def tokenize(
        self,
        text: Source,
        *,
        lines_alone: bool = False,
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> list[str]:
        """Each sentence as the model sees it, with spaces between tokens, as a decoder needs it."""
        tokens = self.vocabulary.as_written(self._read(text, lines_alone, encoding, column))
        return [" ".join(sentence) for sentence in tokens.sentences()]

    def _read(self, text: Source, lines_alone: bool, encoding: str, column: str | None) -> Tokens:
        reader = self.vocabulary.reader
        if lines_alone and reader.sentences in ("prose", "none"):
            reader = replace(reader, sentences="lines")
        return reader.read(text, encoding, column, by_line=lines_alone)

    def next_words(self, context: str = "", top: int = 10) -> dict[str, float]:
        """The likeliest words after the start of a sentence, with their probabilities."""
        _require_positive(top=top)
        probs = np.array(self.model.distribution(self.vocabulary.history(one_line(context))), float)
        probs[UNK] *= math.exp(self._log_share)
        ranked = highest(probs, top)
        return {self.vocabulary.words[word]: float(probs[word]) for word in ranked}

    def predict(self, context: str = "", top: int = 10) -> DataFrame:
        """`next_words` as a table."""
        found = self.next_words(context, top)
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
        if beam:
            found = beam_search(self.model, history, length, max(beam, count))[:count]
        else:
            found = [
                draw(self.model, history, length, temperature, top_k, rng) for _ in range(count)
            ]
        return [self._continued(prompt, history, ids[len(history) :]) for ids in found]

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

    def rescore(self, hypotheses: Source, weight: float = 1, encoding: str = "utf-8") -> DataFrame:
        return frame(self.rescored(hypotheses, weight, encoding))

    def rescored(self, hypotheses: Source, weight: float, encoding: str) -> Records:
        """`rescore` as plain records. What a user should know about them joins `notes`."""
        from lmduel.decoding import nbest

        ranked, notes = nbest.rescore(self.model, hypotheses, weight, encoding)
        self.notes += [note for note in notes if note not in self.notes]
        return ranked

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

    def plot_vectors(self, path: PathLike, words: Sequence[str] = ()) -> None:
        """The given words, or the 150 commonest."""
        from lmduel.reports.plots import save_plot, word_map

        embeddings = self.embeddings
        shown = list(dict.fromkeys(words)) or embeddings.vocabulary.words[:150]
        save_plot(word_map(shown, *embeddings.map_of(shown)), path)

    def plot_training(self, path: PathLike) -> None:
        from lmduel.reports.plots import save_plot, training_curves

        trained = (one for one in self.model.walk() if "curve" in one.details)
        if (network := next(trained, None)) is None:
            raise InputError("this model has no training curve; use a neural model that trains")
        save_plot(training_curves({"": network.details["curve"]}), path)

    def _network(self, wanted: str) -> "NeuralModel":
        from lmduel.neural.family import NeuralModel

        for one in self.model.walk():
            if isinstance(one, NeuralModel):
                return one
        raise InputError(f"this model has no {wanted}; use a neural model")


def _require_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise InputError(f"--{name.replace('_', '-')} must be at least 1, not {value}")
