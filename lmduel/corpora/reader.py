"""How a trained model reads a text: so that its own words match, and split text stays as it is."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from lmduel.corpora.characters import BOM, are_composed, has_odd_spaces
from lmduel.corpora.documents import Document
from lmduel.corpora.names import SPACE
from lmduel.corpora.subwords import open_subwords
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import MARKERS, Tokens

# What only the name of a piece has: a sign for a space, for a byte, or for the rest of a word.
_SIGN = re.compile(rf"{SPACE}|<0x[0-9A-F]{{2}}>")
_SUBWORD_SIGN = re.compile(rf"{_SIGN.pattern}|Ġ|^##\w|.(</w>|@@)$|^<unk>.")
_FEWEST_WITHOUT_SIGNS, _MOST_CHECKED = 20, 1000  # lines


@dataclass(frozen=True)
class Reader(Tokenizer):
    refuses_unspaced_text: ClassVar[bool] = False  # a huge token is one unknown word

    @staticmethod
    def of(tokenizer: Tokenizer, words: list[str]) -> "Reader":
        """Another tool's model shows by its words how that tool read text."""
        reader = Reader(**_fields(tokenizer))
        if reader.kind != "whitespace" or reader.version == 1:
            return reader
        if has_odd_spaces(words):
            return replace(reader, spaces="ascii", composes=False)
        return reader if are_composed(words) else replace(reader, composes=False)

    def read_documents(self, texts: Iterable[Document]) -> Tokens:
        texts = self._held(texts)
        return self._reader_for(texts)(texts)

    def read_apart(self, texts: Iterable[Document]) -> Tokens:
        """Each document as it would be read by itself, even where a text is one stream."""
        texts = self._held(texts)
        if self.sentences != "none" or not self.pieces or self._are_split(texts):
            return self.read_documents(texts)
        lines = replace(self, sentences="lines", pieces=None)
        return lines.recut(lines.read_documents(texts).by_document(), self.pieces)

    def _held(self, texts: Iterable[Document]) -> Iterable[Document]:
        """So that they can be looked at before they are read, where that is needed."""
        if not (self.pieces or self.definition):
            return texts
        return [replace(text, chunks=list(text.chunks)) for text in texts]

    def _reader_for(self, start: Iterable[Document]) -> Callable[[Iterable[Document]], Tokens]:
        if not self._are_split(start):
            return super().read_documents
        keep_blank = self.sentences == "every-line"
        as_written = Reader(sentences="every-line" if keep_blank else "lines", composes=False)
        return as_written.read_documents

    def _are_split(self, texts: Iterable[Document]) -> bool:
        has_pieces = bool(self.pieces or self.definition)
        return has_pieces and self._is_split([chunk for text in texts for chunk in text.chunks])

    def _is_split(self, chunks: list[str]) -> bool:
        """Whether the text is this tokeniser's output: nothing but pieces, and not by chance."""
        found = (match[0] for chunk in chunks for match in re.finditer(rf"[^\s{BOM}]+", chunk))
        names: set[str] = set()
        for name in found:
            if name not in names and not (self._is_piece(name) or name in MARKERS):
                return False
            names.add(name)
        if any(map((_SUBWORD_SIGN if self.kind == "subwords" else _SIGN).search, names)):
            return True
        if self.kind != "subwords" or not names or not names.isdisjoint(MARKERS):
            return False
        lines = [line.split() for line in "".join(chunks).replace(BOM, "").split("\n")]
        return self._is_split_without_signs([line for line in lines if line][:_MOST_CHECKED])

    def _is_split_without_signs(self, lines: list[list[str]]) -> bool:
        """Lines that had no spaces, such as Chinese or single words, may show no sign."""
        texts = self.join(lines)
        if Tokenizer(**_fields(replace(self, sentences="lines"))).read(texts).sentences() != lines:
            return False
        are_names_of_bytes = not set("".join(texts)) <= set("".join(map("".join, lines)) + " ")
        # Raw words can be just the pieces that they would make if run together, but not for long.
        run_together = sum(text != " ".join(line) for text, line in zip(texts, lines, strict=True))
        return are_names_of_bytes or run_together >= _FEWEST_WITHOUT_SIGNS

    def _is_piece(self, name: str) -> bool:
        return (
            self.pieces.has(name) if self.pieces else name in open_subwords(self.definition, True)
        )


def _fields(tokenizer: Tokenizer) -> dict[str, Any]:
    return {field.name: getattr(tokenizer, field.name) for field in fields(tokenizer)}
