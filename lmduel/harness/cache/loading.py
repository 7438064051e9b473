"""Open a native model that may come from anywhere.

A checksum shows only that the file is as it was written. Kernels check no bounds, so every array
that they index with, or into, is checked against the others first.
"""

from typing import Any, get_args

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.files import PathLike
from lmduel._util.tensorfile import read_tensors, refusing_damage
from lmduel.baselines.arpa.lines import HIGHEST_LOG10_BACKOFF
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.corpora.stored_tokenizer import stored_tokenizer
from lmduel.corpora.vocabulary import UnknownIs, Vocabulary
from lmduel.harness.cache.saving import unpack
from lmduel.harness.specs.registry import (
    ADAPTED,
    MIXTURES,
    PRETRAINED,
    WIDENED,
    is_ours,
    stored_name,
)
from lmduel.model import HIGHEST_ORDER, Model, State
from lmduel.neural.family import NeuralModel
from lmduel.neural.settings import NeuralSettings
from lmduel.tasks.system import FILE_KINDS, System


def load_model(path: PathLike) -> Model:
    arrays, metadata = read_tensors(path, "model")
    checked: set[int] = set()

    def check(model: Model, state: State) -> None:
        if id(model.vocabulary) not in checked:
            _check_vocabulary(model.vocabulary)
            checked.add(id(model.vocabulary))
        _require(isinstance(model.details, dict), "details")
        is_list = isinstance(model.notes, list)
        _require(is_list and all(isinstance(note, str) for note in model.notes), "notes")
        if is_ours(family := stored_name(model)):
            _check_family(family, model, state)

    with refusing_damage(f"{path} is damaged"):
        for tokenizer in metadata["tokenizers"]:
            stored_tokenizer(tokenizer, str(path))
        return unpack(arrays, metadata, check=check)


def load_system(path: PathLike, kind: str) -> System:
    """NumPy and torch check their own bounds, so only what the phrase decoder reads is checked."""
    arrays, metadata = read_tensors(path, kind)

    def check(system: System, state: State) -> None:
        _require(isinstance(system, System) and FILE_KINDS[system.task] == kind, "parts")
        _check_vocabulary(system.vocabulary)
        if stored_name(system) == "phrase":
            size = len(system.vocabulary)
            _check_backoff({name.removeprefix("ngram/"): one for name, one in state.items()}, size)
            _within(state, "text", 0, size - 1)
            _require(
                np.isfinite(state["scores"]).all() and np.isfinite(state["weights"]).all(), "scores"
            )

    with refusing_damage(f"{path} is damaged"):
        return unpack(arrays, metadata, check=check)


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def _array(state: State, name: str, dtype: type, *shape: int) -> Array:
    array = state[name]
    _require(array.dtype == dtype and array.shape == shape, name)
    return array


def _within(state: State, name: str, low: float, high: float) -> None:
    """NaN is in no range."""
    _require(not state[name].size or low <= state[name].min() <= state[name].max() <= high, name)


def _probabilities(state: State, name: str, *shape: int) -> None:
    _array(state, name, np.float64, *shape)
    _within(state, name, 0, 1 + 1e-6)


def _check_vocabulary(vocabulary: Vocabulary) -> None:
    words, reserved = vocabulary.words, Vocabulary.of([], vocabulary.tokenizer).words
    _require(words[: len(reserved)] == reserved, "words")
    # A word that holds a space, or is empty, would shift the ids after it.
    text = "\n".join(words)
    _require(all(words) and not any(space in text for space in " \t\r"), "words")
    _require(vocabulary.unknown_is in get_args(UnknownIs), "unknown_is")


def _check_family(family: str, model: Model, state: State) -> None:
    size = len(model.vocabulary)
    if family == WIDENED:
        _check_widened(model, state)
        return
    _require(all(part.vocabulary.words == model.vocabulary.words for part in model.parts), "parts")
    if family in MIXTURES:
        _check_mixture(family, model, state)
    elif isinstance(model, BackoffModel) or family == "skip":
        _check_backoff(state, size)
    elif family in ("class", "clusters"):
        classes = _array(state, "classes", np.int32, size)
        _within(state, "classes", 0, size - 1)
        _probabilities(state, "share", size)
        _check_backoff(state, int(classes.max()) + 1)
    elif family == "jm":
        seen = _checked_frequencies(state, size)
        _probabilities(state, "weights", seen.bin_count, seen.trie.order + 1)
    elif family == "cache":
        _probabilities(state, "unigram", size)
    elif is_ours(family) and isinstance(model.settings, NeuralSettings):
        _check_network(family, model, state)
    elif family == PRETRAINED:
        pieces = model.vocabulary.tokenizer.pieces
        _require(pieces and pieces.definition.lstrip().startswith("{"), "tokeniser")
        _check_finite(state)
        _require(state.get("start_word", np.array([size])).tolist() == [size], "start_word")
    elif family == ADAPTED:
        _require(len(model.parts) == 1 and isinstance(model.parts[0], NeuralModel), "parts")
        _check_finite(state)


def _check_trie(state: State, size: int) -> None:
    bounds = _array(state, "bounds", np.int64, len(state["bounds"]))
    _require(bounds[:3].tolist() == [0, 1, size + 2] and len(bounds) <= HIGHEST_ORDER + 2, "bounds")
    _require(np.all(bounds[:-1] <= bounds[1:]), "bounds")
    words = _array(state, "words", np.int32, int(bounds[-1]))
    first = _array(state, "first", np.int32, int(bounds[-2]) + 1)
    _require(np.array_equal(words[1 : size + 2], np.arange(size + 1)), "words")
    _require(words[1:].view(np.uint32).max() <= size, "words")  # unsigned, so none is negative
    # The children of each order's nodes are the next order's.
    _require(np.array_equal(first[bounds[:-1]], bounds[1:]), "first")
    _require(np.all(first[:-1] <= first[1:]), "first")


def _check_backoff(state: State, size: int) -> None:
    _check_trie(state, size)
    log_prob = _array(state, "log_prob", np.float32, len(state["words"]))
    log_backoff = _array(state, "log_backoff", np.float32, len(state["first"]) - 1)
    _require(log_prob.max() < 1e-3, "log_prob")
    _require(log_backoff.max() / np.log(10) < HIGHEST_LOG10_BACKOFF + 1, "log_backoff")


def _checked_frequencies(state: State, size: int) -> Frequencies:
    _check_trie(state, size)
    _require(_array(state, "count", np.int32, len(state["words"])).min() >= 0, "count")
    total = _array(state, "total", np.int32, len(state["first"]))
    _require(total.min() == total[-1] == 0 < total[0], "total")
    return Frequencies.from_state(state)


def _check_mixture(family: str, model: Any, state: State) -> None:
    parts, size = len(model.parts), len(model.vocabulary)
    _require(parts and np.array(model.details["weights"], float).shape == (parts,), "weights")
    if family == "@bins":
        _probabilities(state, "weights", _checked_frequencies(state, size).bin_count, parts)
        return
    _probabilities(state, "weights", parts)
    if family == "@context":
        _checked_frequencies(state, size)
        _array(state, "common", np.int64, len(state["common"]))
        coefficients = _array(state, "coefficients", np.float64, len(state["centre"]), parts)
        _require(np.isfinite(coefficients).all(), "coefficients")
        model.restore(state)  # only the model knows how many features it has
        with np.errstate(all="ignore"):
            weights = model.weights_after(np.empty(0, np.int32))
        _require(weights.shape == (parts,) and np.isfinite(weights).all(), "coefficients")


def _check_widened(model: Model, state: State) -> None:
    size = len(model.vocabulary)
    _require(len(model.parts) == 1, "parts")
    _array(state, "reduced", np.int32, size)
    _within(state, "reduced", 0, len(model.parts[0].vocabulary) - 1)
    _probabilities(state, "share", size)
    if "escape" in state:
        _probabilities(state, "escape", 1)


def _check_finite(state: State) -> None:
    for name, weight in state.items():
        _require(np.isfinite(weight).all(), name)


def _check_network(family: str, model: Model, state: State) -> None:
    """Without torch. The other shapes are checked when the network is built."""
    size = len(model.vocabulary)
    _array(state, "features.weight", np.float32, size + 1, dict(model.settings)["m"])
    _check_finite(state)
    if "start_word" in state:
        _array(state, "start_word", np.int64, 1)
        _within(state, "start_word", 0, size)
    if family == "residual":
        _require(len(model.parts) == 1 and isinstance(model.parts[0], Smoother), "parts")
    if "output.children_of" in state:
        children = _array(state, "output.children_of", np.int64, size - 1, 2)
        is_each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * size - 2))
        parents = np.arange(size, 2 * size - 1)
        _require(is_each_once and np.all(children.max(axis=1) < parents), "output.children_of")
