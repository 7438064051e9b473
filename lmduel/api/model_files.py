"""A model's file has the format that its name says: ARPA, word classes, or lmduel's own."""

from collections.abc import Iterable
from pathlib import Path

from lmduel._util.arrays import Ids
from lmduel._util.files import require_writable
from lmduel._util.tensorfile import is_tensor_file
from lmduel.baselines.arpa.kenlm_model import KenlmModel
from lmduel.baselines.arpa.unknown import POSSIBLE_WORDS, with_unknown_scaled
from lmduel.baselines.arpa.writer import write_arpa
from lmduel.baselines.classes.files import write_classes
from lmduel.baselines.classes.model import ClassModel
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.corpora.sources import ending
from lmduel.decoding.unknown import unknown_charge
from lmduel.errors import InputError
from lmduel.evaluation import perplexity
from lmduel.harness.cache.saving import save_model
from lmduel.mixtures.combination import Combination
from lmduel.mixtures.static import as_backoff
from lmduel.model import Model

_ARPA = ".arpa", ".arpabo"
_OF_OTHER_TOOLKITS = ".lm", ".bin", ".binary", ".klm", ".dmp", ".gz"


def require_suitable(path: Path, kinds: Iterable[type]) -> None:
    """For a model whose parts are of these classes. It may replace a model, but no other file."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; --out names the model's file")
    if ending(path) in _ARPA:
        for kind in kinds:
            if not issubclass(kind, NgramModel | Combination):
                raise InputError(
                    f"ARPA holds only word n-gram models and their mixtures, not {kind.__name__}; "
                    f"choose a name that does not end in {ending(path)}"
                )
    elif ending(path) == ".classes":
        if not any(issubclass(kind, ClassModel) for kind in kinds):
            raise InputError("only a class model has classes to write, such as clusters:c=150")
    elif path.is_file() and path.stat().st_size and not is_tensor_file(path):
        raise InputError(f"{path} exists and is not an lmduel model; choose another --out")
    if not path.exists():
        require_writable(path.parent)


def write_model(model: Model, path: Path, reference: Ids | None) -> list[str]:
    """Returns what the user should know about the file."""
    if isinstance(model, KenlmModel):
        raise InputError("a KenLM binary cannot be written again; use its ARPA file")
    require_suitable(path, map(type, model.walk()))
    if ending(path) in _ARPA:
        return _write_for_decoders(model, path, reference)
    if ending(path) == ".classes":
        classes = next(one for one in model.walk() if isinstance(one, ClassModel))
        write_classes(classes.classes, classes.vocabulary, path)
        return []
    save_model(model, path)
    if path.suffix.lower() in _OF_OTHER_TOOLKITS:
        return [f"only lmduel reads {path}, which is not ARPA; a decoder needs .arpa or .arpa.gz"]
    return []


def _write_for_decoders(model: Model, path: Path, reference: Ids | None) -> list[str]:
    static, vocabulary = as_backoff(model), model.vocabulary
    notes = [] if static is model else [_approximation(model, static, reference)]
    log_share = unknown_charge(model)
    if log_share and vocabulary.unknown_is == "written":
        notes.append("the text wrote <unk> as a word, and a decoder gives that to any unknown word")
    elif log_share:
        static = with_unknown_scaled(static, log_share)
        notes.append(
            f"<unk> is written as one of {POSSIBLE_WORDS:,} unknown words, not as all of them"
        )
    if beside := write_arpa(static, path):
        notes.append(f"its tokeniser is in {beside}; keep that beside it")
    if vocabulary.eos < 0:
        notes.append("a stream has no sentences, so </s> is added as likely as its commonest word")
    if vocabulary.tokenizer.kind != "whitespace" or vocabulary.tokenizer.lowercase:
        notes.append(f"a decoder must be given text as `lmduel tokenize {path}` splits it")
    return notes


def _approximation(model: Model, static: Model, reference: Ids | None) -> str:
    note = "the ARPA file is a static interpolation"
    if reference is None or not len(reference):
        return note
    live, written = (perplexity(one.log_probs(reference)) for one in (model, static))
    change = written / live - 1
    return f"{note}: validation perplexity goes from {live:.2f} to {written:.2f} ({change:+.2%})"
