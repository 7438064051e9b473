"""Which tokens a row has, from what its parts name."""

from collections.abc import Callable
from pathlib import Path

from lmduel.baselines.arpa.imported import ArpaSettings
from lmduel.corpora.pieces import Pieces, is_built_in
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.views import Views
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.harness.specs.spec import Spec
from lmduel.neural.pretrained.files import PretrainedFiles
from lmduel.neural.pretrained.model import PretrainedSettings


def shared_pieces(
    spec: Spec,
    views: Views,
    vocabulary_of: Callable[[Path], Vocabulary],
    files_of: Callable[[PretrainedSettings], PretrainedFiles],
) -> Pieces | None:
    """A part that names no tokens takes those of the part that does. Files have their own."""
    named: dict[str, Pieces | None] = {}
    for part in spec.mixed():
        if isinstance(settings := part.unadapted.settings, PretrainedSettings):
            own = _pretrained_pieces(files_of(settings), part.row.tokens, views)
            named[f"those of {settings.model}"] = own
        elif part.row.tokens:
            named[part.row.tokens] = views.pieces(part.row.tokens)
        elif isinstance(part.settings, ArpaSettings):
            path, ours = part.settings.path, views.corpus.vocabulary.tokenizer
            named[f"those of {path}"] = _pieces_of(path, vocabulary_of(path).tokenizer, ours)
    if len({one and (one.definition or one.name) for one in named.values()}) > 1:
        raise InputError(
            f"a mixture's parts must share their tokens, but these have {' and '.join(named)}"
        )
    return next(iter(named.values()), None)


def _pretrained_pieces(files: PretrainedFiles, tokens: str | None, views: Views) -> Pieces:
    files.require_causal()
    if tokens and (is_built_in(tokens) or _differ(views.pieces(tokens), files.pieces)):
        raise InputError(f"{files.name} reads only its own tokens; leave out tokens={tokens}")
    return files.pieces


def _differ(one: Pieces | None, other: Pieces) -> bool:
    return one is None or one.definition != other.definition


def _pieces_of(path: Path, theirs: Tokenizer, ours: Tokenizer) -> Pieces | None:
    """None for the corpus's tokens, as for another tool's file, which does not say."""
    lacking = ["--lowercase"] if theirs.lowercase and not ours.lowercase else []
    if theirs.name in ("words", "news") and theirs.name != ours.name:
        lacking.append(f"--tokenizer {theirs.name}")
    if lacking:
        raise InputError(
            f"{path} was made from text read with {' '.join(lacking)}; read this text so too, or "
            "if it is split that way already, give the row tokens=corpus"
        )
    if theirs.pieces:
        return None if theirs.pieces == ours.pieces else theirs.pieces
    if theirs.definition and theirs.definition != ours.definition:
        return Pieces("subwords", theirs.definition)
    return Pieces("chars") if theirs.name == "chars" and ours.kind != "chars" else None
