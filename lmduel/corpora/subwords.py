"""Subword tokenisers, from Hugging Face's `tokenizers` or SentencePiece, behind one interface.

A definition is the text of a tokenizer.json, or a SentencePiece model in base 64.
"""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from lmduel.corpora.names import SPACE, bytes_of, name_for
from lmduel.corpora.sources import open_bytes
from lmduel.corpora.tokenizer_json import in_format_1, steps_of
from lmduel.errors import InputError

# A byte-level tokeniser writes these bytes as themselves, and the others as characters from 256 up.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE}
_BYTE_OF |= {chr(256 + k): byte for k, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))}


class Subwords(ABC):
    def __init__(self, pieces: list[str]) -> None:
        self.names = [_without_whitespace(piece) for piece in pieces]
        self._ids = {name: number for number, name in enumerate(self.names)}
        # Some tokenisers put a space before every line, and do not take it off again.
        self._prefix = " " if self.decode(self.encode(["a"])) == [" a"] else ""

    def __contains__(self, name: str) -> bool:
        return name in self._ids

    def cut(self, lines: list[str]) -> list[list[str]]:
        name = self.names.__getitem__
        return [list(map(name, ids)) for ids in self.encode(lines)]

    def join(self, lines: list[list[str]]) -> list[str]:
        number = self._ids.__getitem__
        try:
            decoded = self.decode([list(map(number, names)) for names in lines])
        except KeyError as word:
            raise InputError(f"the model's word {word} is no piece of its tokeniser") from None
        return [line.removeprefix(self._prefix) for line in decoded]

    def bytes_of(self, name: str) -> bytes:
        """Of one piece, which `decode` cannot give where it is part of a character."""
        return bytes_of(name)

    @abstractmethod
    def encode(self, lines: list[str]) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, lines: list[list[int]]) -> list[str]: ...


class _HuggingFace(Subwords):
    def __init__(self, definition: str, special_tokens: bool) -> None:
        from tokenizers import Tokenizer

        definition = in_format_1(definition)
        self.library = library = Tokenizer.from_str(definition)
        stored = json.loads(definition)
        library.no_padding()
        library.no_truncation()
        library.encode_special_tokens = not special_tokens
        if getattr(library.model, "dropout", None):  # which would cut a text anew each time
            library.model.dropout = None
        if library.decoder is None and (decoder := _decoder_for(stored)):  # training sets none
            library.decoder = decoder
        steps = steps_of(stored.get("pre_tokenizer"))
        self._is_byte_level = "ByteLevel" in steps
        self._space = steps.get("Metaspace", {}).get("replacement", SPACE)
        self._continues = getattr(library.model, "continuing_subword_prefix", None) or ""
        self._ends = getattr(library.model, "end_of_word_suffix", None) or ""
        size = max(library.get_vocab().values()) + 1
        super().__init__([library.id_to_token(number) or "" for number in range(size)])

    def bytes_of(self, name: str) -> bytes:
        name = name.removeprefix(self._continues).removesuffix(self._ends) or name
        if self._is_byte_level and all(map(_BYTE_OF.__contains__, name)):
            return bytes(map(_BYTE_OF.__getitem__, name))
        return bytes_of(name.replace(self._space, SPACE))

    def encode(self, lines: list[str]) -> list[list[int]]:
        try:
            encodings = self.library.encode_batch_fast(lines, add_special_tokens=False)
        except Exception as error:  # the library raises nothing more specific
            raise InputError(f"the tokeniser cannot cut this text: {error}") from None
        return [encoding.ids for encoding in encodings]

    def decode(self, lines: list[list[int]]) -> list[str]:
        return self.library.decode_batch(lines, skip_special_tokens=False)


def _decoder_for(stored: dict[str, Any]) -> Any:
    """The one that undoes a tokeniser's steps; None if they leave no mark."""
    from tokenizers import decoders

    model, steps = stored["model"], steps_of(stored.get("pre_tokenizer"))
    if "ByteLevel" in steps:
        return decoders.ByteLevel()
    if "Metaspace" in steps:
        return decoders.Metaspace(steps["Metaspace"]["replacement"])
    if model.get("type") == "WordPiece":
        return decoders.WordPiece(model["continuing_subword_prefix"])
    suffix = model.get("end_of_word_suffix")
    return decoders.BPEDecoder(suffix) if suffix else None


class _SentencePiece(Subwords):
    def __init__(self, definition: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self.library = SentencePieceProcessor(model_proto=base64.b64decode(definition))
        super().__init__(self.library.id_to_piece(list(range(len(self.library)))))

    def bytes_of(self, name: str) -> bytes:
        unknown = self.library.unk_id()  # which it decodes as a sign of its own
        is_unknown = name == self.names[unknown]
        return self.library.decode([unknown]).encode() if is_unknown else bytes_of(name)

    def encode(self, lines: list[str]) -> list[list[int]]:
        return [self.library.encode(line) for line in lines]

    def decode(self, lines: list[list[int]]) -> list[str]:
        return [self.library.decode(ids) if ids else "" for ids in lines]


def _without_whitespace(piece: str) -> str:
    if not piece:
        return "<unk>"  # an id that the tokeniser skips
    return re.sub(r"\s", lambda space: SPACE if space[0] == " " else name_for(space[0]), piece)


@lru_cache(maxsize=8)
def open_subwords(definition: str, special_tokens: bool) -> Subwords:
    """Without `special_tokens`, text that looks like one is cut as any other text is."""
    if definition.lstrip().startswith("{"):
        return _HuggingFace(definition, special_tokens)
    return _SentencePiece(definition)


def read_definition(path: Path) -> str:
    """Of a tokenizer.json, a folder that has one, or a SentencePiece model."""
    with open_bytes(path / "tokenizer.json" if path.is_dir() else path) as file:
        data = file.read()
    try:
        is_json = data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
        definition = data.decode("utf-8-sig") if is_json else base64.b64encode(data).decode()
        if not (data and open_subwords(definition, False).names):
            raise ValueError("no pieces")
    except Exception:  # the libraries raise nothing more specific
        raise InputError(f"{path} is neither a tokenizer.json nor a SentencePiece model") from None
    return definition


def download_definition(name: str) -> str | None:
    """Of a model on the Hugging Face Hub; None if it cannot be had."""
    from huggingface_hub import hf_hub_download

    try:
        return read_definition(Path(hf_hub_download(name, "tokenizer.json")))
    except Exception:  # the hub's errors share no base with those of the network
        return None


def learn_bpe(lines: Iterable[str], size: int, word_pattern: str) -> str:
    """Byte-level BPE of at most `size` pieces, none of which crosses the edge of a word."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

    library = Tokenizer(models.BPE())
    library.normalizer = normalizers.Prepend(" ")
    library.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(word_pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    library.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    library.train_from_iterator(lines, trainer)
    return library.to_str()
