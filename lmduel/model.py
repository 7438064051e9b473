"""The one interface that every model has."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.walking import reachable
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary

HIGHEST_ORDER = 64
Kind = Literal["classical", "neural", "mixture"]
State = dict[str, Array]
States = Sequence[Any] | Array
Part = TypeVar("Part", bound="Fittable[Any]")
NO_WORDS: Ids = np.empty(0, np.int32)
ONE_AT_A_TIME = threading.RLock()
"""Held while a model that may keep a hidden state between calls is at work."""


class Settings(BaseModel):
    """The keys of a spec. A model names its own subclass by annotating `settings`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _from_text(cls, value: object, info: ValidationInfo) -> object:
        """A tuple is written with slashes."""
        kind = cls.model_fields[info.field_name or ""].annotation
        return value.split("/") if isinstance(value, str) and get_origin(kind) is tuple else value

    def builds_on(self) -> list[str]:
        """Specs of the fitted models that `fit` needs as `Training.parts`."""
        return []

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        """Raise `InputError` if this text makes the settings impossible. Runs before any fit."""


def spec_text(family: str, settings: dict[str, Any]) -> str:
    """`family:key=value,...`, quoted where a value needs it. None is left out."""

    def written(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        quote = "'" if '"' in text else '"'
        return f"{quote}{text}{quote}" if re.search(r"[,+*@()=\s'\"]", text) else text

    keys = ",".join(f"{k}={written(value)}" for k, value in settings.items() if value is not None)
    return f"{family}:{keys}" if keys else family


@dataclass(frozen=True)
class Scored:
    """What a mixture needs to know of a part."""

    vocabulary: Vocabulary
    valid: Floats  # its log-probabilities of the validation events


@dataclass(frozen=True)
class Training:
    """All that fitting may see. The test split is not part of it."""

    train: Ids
    valid: Ids  # empty where the text is too small to spare any
    parts: Sequence["Model"] = ()
    seed: int = 0
    device: str = "auto"
    checkpoint: Path | None = None  # a file in which a long fit may keep its progress
    scored: Sequence[Scored] = ()  # for a mixture, in place of `parts`
    lines_alone: bool = False  # for a mixture: whether those scores are of each line alone
    time_budget: float | None = None  # the seconds for which a network may train
    memory: int | None = None  # the bytes within which a back-off smoother must count
    workers: Executor | None = None  # to count its shards


def line_by_line(compute: Callable[[Ids], Floats], ids: Ids, starts: Array) -> Floats:
    return np.concatenate([compute(ids[a:b]) for a, b in pairwise(starts.tolist()) if a < b])


def as_states(states: Iterable[Hashable]) -> Array:
    """A flat array, even of tuples."""
    return np.fromiter(states, object)


class Fittable(ABC, Generic[Part]):
    """What a spec names and a file holds: a language model, a translator or a classifier."""

    settings: Settings
    kind: Kind = "classical"
    seeded: ClassVar[bool] = False  # whether `Training.seed` changes the fit
    needs_valid: ClassVar[bool] = False

    def __init__(self, vocabulary: Vocabulary, settings: Settings | None = None) -> None:
        self.vocabulary = vocabulary
        self.settings = settings or self.settings_type()()
        self.parts: list[Part] = []  # saved and loaded with this model
        self.notes: list[str] = []  # fallbacks that a reader of the result should know of
        self.details: dict[str, Any] = {}  # JSON metadata about the fit: weights, curves

    @classmethod
    def settings_type(cls) -> type[Settings]:
        return get_type_hints(cls)["settings"]

    def state(self) -> State | None:
        """The arrays that `restore` needs, or None if the model cannot be saved."""
        return None

    def restore(self, state: State) -> None:
        raise NotImplementedError(f"{type(self).__name__} has state() but no restore()")

    def move_to(self, device: str) -> None:
        """Score on this device from now on, if that means anything to the model."""
        for part in self.parts:
            part.move_to(device)

    def parameters(self) -> int | None:
        """How many it has of its own. Those of its parts are added for it."""
        return None

    def walk(self) -> list[Part]:
        """This model and all that it is made of, each once."""
        return reachable(cast(Part, self), lambda one: one.parts)


class Model(Fittable["Model"]):
    """A distribution over the next word, given the words since the start of the text."""

    # The files that a user's model reads. Its fits are kept between runs only if it lists them.
    depends_on: ClassVar[Sequence[str | Path] | None] = None
    before_fragment = UNK  # what a text without `<s>` is taken to follow

    @abstractmethod
    def fit(self, data: Training) -> None: ...

    @abstractmethod
    def log_probs(self, ids: Ids) -> Floats:
        """The natural log-probability of each event, given the ones before it."""

    @abstractmethod
    def distribution(self, history: Ids) -> Floats:
        """The probability of each word of the vocabulary coming next."""

    def distributions(self, ids: Ids, places: Array) -> Iterator[Floats]:
        """`distribution` after `ids[:place]` for each of the rising places; override for speed."""
        return (self.distribution(ids[:place]) for place in places.tolist())

    def forgets_at_sentence_end(self) -> bool:
        """True lets many lines that are scored on their own go through `log_probs` together."""
        return False

    def log_probs_alone(self, ids: Ids, starts: Array) -> Floats:
        """`log_probs` where each line, from one of `starts` to the next, begins from nothing."""
        if self.forgets_at_sentence_end() and self.vocabulary.eos >= 0:
            return self.log_probs(ids)
        return self.score_each_line(ids, starts)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        """`log_probs_alone` for lines that one text would run together; override it for speed."""
        return line_by_line(self.log_probs, ids, starts)

    def log_probs_of_fragments(self, ids: Ids, starts: Array) -> Floats:
        """`log_probs_alone` for lines with neither `<s>` nor `</s>`."""
        places = starts[:-1] + np.arange(len(starts) - 1)
        lines = np.insert(ids, starts[:-1], self.before_fragment)
        return np.delete(self._log_probs_unended(lines, np.append(places, len(lines))), places)

    def _log_probs_unended(self, ids: Ids, starts: Array) -> Floats:
        if self.vocabulary.eos < 0:
            return self.log_probs_alone(ids, starts)
        starts_with_ends = starts + np.arange(len(starts))
        ended = np.insert(ids, starts[1:], self.vocabulary.eos)
        return np.delete(self.log_probs_alone(ended, starts_with_ends), starts_with_ends[1:] - 1)

    def longest_context(self) -> int | None:
        """How many events back it can look; None for no limit."""
        return None

    def relevant_history(self, history: Ids) -> Ids:
        """The end of a history, after which all is as likely as after the whole."""
        if (longest := self.longest_context()) is not None:
            history = history[max(0, len(history) - longest) :]
        if self.forgets_at_sentence_end():
            return self.vocabulary.line_so_far(history)
        return history

    # Word by word. A state is hashable and never changes; here it is the relevant history.

    def decoder_start(self, bos: bool = True) -> Hashable:
        """The state at the start of a text, or without `bos`, before a fragment."""
        return self.state_after(NO_WORDS if bos else np.array([self.before_fragment], np.int32))

    def state_after(self, history: Ids) -> Hashable:
        return self.relevant_history(history).astype(np.int32).tobytes()

    def state_following(self, state: Any, word: int) -> Hashable:
        """Without the word's score, which can cost a whole distribution."""
        return self.state_after(np.append(np.frombuffer(state, np.int32), word))

    def decoder_advance(self, states: States, words: Ids) -> tuple[Floats, Array]:
        """The log-probability of each word in its state, and the states after them."""
        pairs = list(zip(states, words, strict=True))
        lines = [np.append(np.frombuffer(state, np.int32), word) for state, word in pairs]
        if self.forgets_at_sentence_end() and lines:
            starts = np.cumsum([0, *map(len, lines)])
            with ONE_AT_A_TIME:
                scores = self._log_probs_unended(np.concatenate(lines), starts)[starts[1:] - 1]
        else:
            scores = self._from_distributions(states, words)
        return scores, as_states(map(self.state_after, lines))

    def _from_distributions(self, states: States, words: Ids) -> Floats:
        queries: dict[Hashable, list[int]] = {}
        for query, state in enumerate(states):
            queries.setdefault(state, []).append(query)
        probs = np.empty(len(words))
        for state, some in queries.items():
            probs[some] = np.asarray(self.distribution_at(state))[words[some]]
        with np.errstate(divide="ignore"):
            return np.log(probs)

    def decoder_advance_one(self, state: Any, word: int) -> tuple[float, Hashable]:
        scores, states = self.decoder_advance(as_states([state]), np.array([word], np.int32))
        return float(scores[0]), states[0]

    def distribution_at(self, state: Any) -> Floats:
        with ONE_AT_A_TIME:
            return self.distribution(np.frombuffer(state, np.int32).copy())
