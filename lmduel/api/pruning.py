"""Take a model to a size or a threshold."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lmduel._util import progress
from lmduel._util.files import PathLike
from lmduel._util.memory import require_memory
from lmduel._util.notebook import shows_progress
from lmduel._util.scratch import scratch_folder
from lmduel._util.sizes import parse_size, size_text
from lmduel.api.language_model import LanguageModel, load
from lmduel.api.model_files import require_suitable, write_model
from lmduel.baselines.arpa.kenlm_binary import KenlmBinary
from lmduel.baselines.arpa.unknown import (
    LOG_ONE_WORDS_SHARE,
    holds_one_words_share,
    with_unknown_scaled,
)
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.baselines.ngrams.shrink import BYTES_PER_NGRAM, Shrinker, most_that_fit
from lmduel.errors import InputError
from lmduel.mixtures.combination import Combination
from lmduel.mixtures.static import as_backoff
from lmduel.model import Model


@shows_progress
def prune(
    model: PathLike | LanguageModel,
    out: PathLike | None = None,
    *,
    size: str | int | None = None,
    threshold: float | None = None,
) -> LanguageModel:
    """An n-gram model, or a mixture of them, with fewer n-grams. `size` is that of `out`."""
    if (size is None) == (threshold is None):
        raise InputError("give either --size, such as 20MB, or --threshold, such as 1e-8")
    if threshold is not None and not 0 <= threshold < math.inf:
        raise InputError(f"--threshold {threshold} must be 0 or more")
    limit = None if size is None else parse_size(size, "--size")
    if out is not None:
        _check_destination(Path(out), model)
    elif limit:
        raise InputError("a size is that of a file, in its format; name the file with --out")
    source = _static((model if isinstance(model, LanguageModel) else load(model)).model)
    shrinker, smaller = _shrinking(source, for_size=threshold is None)
    if threshold is not None:
        count = shrinker.worth_more_than(threshold)
    else:
        assert out is not None and limit
        count = _count_within(limit, source, smaller, Path(out).name)
    pruned = LanguageModel(smaller(count))
    pruned.notes.append(f"kept {count - 1:,} of {len(source.trie) - 1:,} n-grams")
    if not shrinker.was_normalised:
        pruned.notes.append("its probabilities did not sum to 1, and now do")
    if out is not None:
        pruned.save(out)
    return pruned


def _check_destination(out: Path, model: PathLike | LanguageModel) -> None:
    require_suitable(out, [BackoffModel])
    if not isinstance(model, LanguageModel) and out.resolve() == Path(model).resolve():
        raise InputError(f"{out} is the model to prune, and would be lost; choose another --out")


def _static(model: Model) -> BackoffModel:
    if isinstance(model, KenlmBinary):
        raise InputError(
            "a KenLM binary cannot be pruned; use the ARPA file that it was built from"
        )
    for one in model.walk():
        if not isinstance(one, NgramModel | Combination):
            raise InputError(
                "only word n-gram models, their mixtures and ARPA files can be pruned, "
                f"not {type(one).__name__}"
            )
    ngrams = sum(len(one.trie) for one in model.walk() if isinstance(one, NgramModel))
    require_memory(BYTES_PER_NGRAM * ngrams, f"pruning {ngrams:,} n-grams", "train with cutoffs")
    return as_backoff(model)


def _shrinking(
    source: BackoffModel, for_size: bool
) -> tuple[Shrinker, Callable[[int], BackoffModel]]:
    """For decoders `<unk>` is one word, but for the words to sum to 1 it must be all of them."""
    is_scaled = holds_one_words_share(np.exp(source.log_prob[1 : source.trie.bos], dtype=float))
    shrinker = Shrinker(
        with_unknown_scaled(source, -LOG_ONE_WORDS_SHARE) if is_scaled else source, for_size
    )

    def smaller(count: int) -> BackoffModel:
        if count == len(source.trie) and shrinker.was_normalised:
            return source
        model = shrinker.model(count)
        return with_unknown_scaled(model, LOG_ONE_WORDS_SHARE) if is_scaled else model

    return shrinker, smaller


def _count_within(
    limit: int, source: BackoffModel, smaller: Callable[[int], BackoffModel], name: str
) -> int:
    scratch_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:

        def size_of(count: int) -> int:
            with progress.within(f"trying {count:,} n-grams"):
                write_model(smaller(count), Path(folder, name), None)
            return Path(folder, name).stat().st_size

        fewest = source.trie.bos + 1
        if (least := size_of(fewest)) > limit:
            raise InputError(
                f"the model's {len(source.vocabulary):,} words alone take {size_text(least)}; give "
                "a larger --size, or a smaller vocabulary with lmduel train --max-vocab"
            )
        return most_that_fit(size_of, limit, fewest, least, len(source.trie))
