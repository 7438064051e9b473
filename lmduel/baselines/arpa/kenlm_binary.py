"""A file that KenLM's `build_binary` wrote, scored by KenLM as it stands."""

import math
import mmap
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel.baselines.arpa.kenlm_model import KenlmModel, KenlmSettings, import_kenlm
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError

_MAGIC = b"mmap lm "
_HEADER = struct.Struct("<100x?7xQ")  # whether the words are there, and how many unigrams
_FIRST_WORD = b"<unk>\0"


def is_kenlm_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


class KenlmBinary(KenlmModel):
    def __init__(self, path: Path) -> None:
        import_kenlm()
        listed = Vocabulary.of(_words_of(path), Tokenizer())
        super().__init__(replace(listed, unknown_is="as it stands"), KenlmSettings(path=path))
        self._load()
        self.log_share, self.before_fragment = np.zeros(len(listed)), listed.bos

    def log_probs(self, ids: Ids) -> Floats:
        return np.array(self._read(ids)[0]) * math.log(10)


def _words_of(path: Path) -> list[str]:
    """They end the file, each followed by a zero byte. KenLM's module cannot list them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        has_words, count = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size, b"\0"))
        start = len(data)
        while has_words and (start := data.rfind(_FIRST_WORD, 0, start)) >= 0:
            if len(words := data[start:].split(b"\0")[:-1]) >= count:
                return [word.decode(errors="replace") for word in words if word]
    raise InputError(f"{path} is cut short, or was built without its words (build_binary -v)")
