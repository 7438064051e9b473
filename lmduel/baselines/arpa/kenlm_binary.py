"""A file that KenLM's `build_binary` wrote, scored by KenLM as it stands."""

import copy
import math
import mmap
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from lmduel.baselines.arpa.kenlm_model import KenlmModel, KenlmSettings, import_kenlm
from lmduel.baselines.arpa.lines import LOG_ZERO
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import UNK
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
        self.log_share, self.before_fragment = np.zeros(len(listed) + 1), listed.bos
        # For a file without <unk>, build_binary makes up a log10 probability of -100.
        self.lacks_unknown = bool(
            self.log_probs(np.array([listed.bos, UNK], np.int32))[1] < LOG_ZERO
        )
        self.log_share[UNK] = -math.inf if self.lacks_unknown else 0

    def with_unknown_as_rarest_word(self) -> "KenlmBinary":
        changed = copy.copy(self)
        changed.log_share = np.zeros(len(self.log_share))
        unigrams = np.log(changed.distribution_at(changed.decoder_start(bos=False)))
        changed.log_share[UNK] = unigrams[unigrams > LOG_ZERO].min(initial=0) - unigrams[UNK]
        return changed


def _words_of(path: Path) -> list[str]:
    """They end the file, each followed by a zero byte. KenLM's module cannot list them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        has_words, count = _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size, b"\0"))
        start = len(data)
        while has_words and (start := data.rfind(_FIRST_WORD, 0, start)) >= 0:
            if len(words := data[start:].split(b"\0")[:-1]) >= count:
                return [word.decode(errors="replace") for word in words if word]
    raise InputError(f"{path} is cut short, or was built without its words (build_binary -v)")
