"""The tokens that a row can choose. Each kind gives the text back exactly."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Ids
from lmduel._util.threads import spans
from lmduel.corpora import lossless
from lmduel.corpora.names import byte_name, bytes_of, name_for
from lmduel.corpora.subwords import download_definition, learn_bpe, open_subwords, read_definition
from lmduel.corpora.tokens import EOS, MARKERS
from lmduel.errors import InputError

FEWEST_BPE, MOST_BPE = 256, 1_000_000
_CHOICES = "corpus, words, chars, bytes, bpe-N, a tokeniser's file or a Hugging Face name"
_HUB_NAME = re.compile(r"[\w.-]+(/[\w.-]+)?(?<!\.json)(?<!\.model)")
_LINES_AT_ONCE = 4096

# Chinese and Japanese have no spaces, so there each character stands alone.
_LETTER = r"(?:(?![\p{Han}\p{Hiragana}])[\p{L}\p{M}" + "\u200c\u200d])"
WORD = rf" ?{_LETTER}{{1,200}}| ?\p{{N}}{{1,200}}| ?\S|\s{{1,200}}(?!\S)|\s"
"""A word, a number or a mark with the space before it, or else further whitespace."""

_BYTE_NAMES = [name_for(chr(byte)) if byte < 128 else byte_name(byte) for byte in range(256)]


@dataclass(frozen=True)
class Pieces:
    name: str  # words, chars, bytes, or what a subword tokeniser is called
    definition: str = ""  # of a subword tokeniser

    @property
    def kind(self) -> str:
        return "subwords" if self.definition else self.name

    def every_piece(self) -> list[str] | None:
        """None where a text may always bring new ones."""
        if self.definition:
            return open_subwords(self.definition, False).names
        if self.name == "bytes":
            return [name for byte, name in enumerate(_BYTE_NAMES) if byte != ord("\n")]
        return None

    def cut(self, lines: list[str]) -> tuple[list[str], Ids]:
        """The different pieces after MARKERS, and their ids with `</s>` after each line."""
        if self.kind in ("bytes", "chars"):
            return _characters(lines, self.kind)
        numbers = _Numbers(MARKERS)
        blocks = [np.empty(0, np.int32)]
        for low, high in spans(0, len(lines), _LINES_AT_ONCE):
            flat: list[str] = []
            for pieces in self._cut_block(lines[low:high]):
                flat += pieces
                flat.append(MARKERS[EOS])
            blocks.append(np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat)))
        names = list(numbers) if self.definition else list(map(name_for, numbers))
        return names, np.concatenate(blocks)

    def _cut_block(self, lines: list[str]) -> list[list[str]]:
        if self.definition:
            return lossless.cut(open_subwords(self.definition, False), lines)
        import regex

        # With a space before it, a line's first word is the same token as anywhere else.
        find = regex.compile(WORD).findall
        return [find(" " + line) if line else [] for line in lines]

    def has(self, name: str) -> bool:
        """Whether `cut` could give a piece of this name."""
        if self.definition:
            return name in open_subwords(self.definition, False) or lossless.is_kept_text(name)
        if self.name == "bytes":
            return name in _BYTE_NAMES
        import regex

        text = bytes_of(name).decode(errors="replace")
        return len(text) == 1 if self.name == "chars" else bool(regex.fullmatch(WORD, text))

    def bytes_of(self, name: str) -> bytes:
        if not self.definition:
            return bytes_of(name)
        if lossless.is_kept_text(name):
            return bytes_of(name.removeprefix(lossless.KEPT))
        return open_subwords(self.definition, False).bytes_of(name)

    def join(self, lines: list[list[str]]) -> list[str]:
        if self.definition:
            return lossless.join(open_subwords(self.definition, False), lines)
        texts = [b"".join(map(bytes_of, names)).decode(errors="replace") for names in lines]
        return [text.removeprefix(" ") for text in texts] if self.name == "words" else texts


class _Numbers(dict[str, int]):
    """Numbers each key when it is first looked up."""

    def __init__(self, first: list[str]) -> None:
        super().__init__((key, number) for number, key in enumerate(first))

    def __missing__(self, key: str) -> int:
        self[key] = len(self)
        return self[key]


def _characters(lines: list[str], kind: str) -> tuple[list[str], Ids]:
    encoding, unit = ("utf-8", "u1") if kind == "bytes" else ("utf-32-le", "<u4")
    text = "".join(f"{line}\n" for line in lines)
    codes = np.frombuffer(text.encode(encoding, errors="replace"), unit)
    is_used = np.zeros(0x110000 if kind == "chars" else 256, bool)
    is_used[codes] = True
    is_used[ord("\n")] = False
    used = np.flatnonzero(is_used)
    numbers = np.full(len(is_used), EOS, np.int32)
    numbers[used] = np.arange(len(used)) + len(MARKERS)
    names = [_BYTE_NAMES[code] if kind == "bytes" else name_for(chr(code)) for code in used]
    return [*MARKERS, *names], numbers[codes]


def bpe_size(name: str) -> int | None:
    match = re.fullmatch(r"bpe-(\d{1,18})", name)
    return int(match[1]) if match else None


def is_built_in(name: str) -> bool:
    return name in ("corpus", "words", "chars", "bytes") or bpe_size(name) is not None


def choose_pieces(name: str, training_lines: Callable[[], list[str]]) -> Pieces:
    """From the value of a row's `tokens` key."""
    if (size := bpe_size(name)) is not None:
        return Pieces(name, learn_bpe(_in_stretches(training_lines()), size, WORD))
    if is_built_in(name):
        return Pieces(name)
    path = Path(name)
    if path.exists():
        return Pieces(path.absolute().name, read_definition(path))
    may_be_on_hub = _HUB_NAME.fullmatch(name) and not Path(path.parts[0]).exists()
    if may_be_on_hub and (definition := download_definition(name)):
        return Pieces(name, definition)
    cause = "is no file, and could not be downloaded" if may_be_on_hub else "does not exist"
    raise InputError(f"tokens={name} {cause}; give {_CHOICES}")


def _in_stretches(lines: list[str]) -> Iterator[str]:
    """The trainer works on lines side by side, and a stream is all one line."""
    for line in lines:
        if len(line) < 10_000:
            yield line
        else:
            words = line.split(" ")
            yield from (" ".join(words[low:high]) for low, high in spans(0, len(words), 1000))
