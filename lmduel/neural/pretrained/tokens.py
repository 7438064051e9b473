"""A row's words as a pretrained model's ids.

A piece is itself, and `</s>` is the newline. `<unk>` gets the probability of all other ids: special
tokens, padding, and pieces that the vocabulary leaves out. So the names of the newline and of the
special tokens, which no line is cut into, are words without an id.
"""

import json
from typing import Any

import numpy as np

from lmduel._util.arrays import Array
from lmduel.corpora.subwords import open_subwords
from lmduel.corpora.tokenizer_json import leading_id
from lmduel.corpora.tokens import MARKERS
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError

_MARKER_KEYS = "bos_token_id", "eos_token_id"
# Text to try a model on. It is fixed, so that no score depends on the text that came first.
_SAMPLES = [
    "The ferry left at 6:40, twenty minutes late, and nobody on deck seemed to mind. Mrs. Okafor "
    "had brought oranges; her brother, who taught chemistry in Leeds, explained why the peel "
    'burns. "Is that really true?" asked a boy. By noon they could see the harbour, its cranes '
    "standing idle since the strike of 1987.\nPrices rose by 3.5% last year (rents by far more), "
    "so the council will vote on Tuesday to borrow $12 million for new housing and schools.",
    "Most bridges fail slowly. Water gets into a joint, freezes, and opens a crack that an "
    "inspector may not find for years. In March 2011 the state hired two firms to survey all 480 "
    'of them, but only one finished the job.\n"We did what we could," its owner told reporters, '
    '"and I\'m proud of that." Her report, which runs to nine volumes, recommends lighter trucks, '
    "better drains and a tax on road salt. Few people have read it; fewer still agree.",
]


class TokenMap:
    def __init__(self, vocabulary: Vocabulary, config: dict[str, Any], outputs: int) -> None:
        """`outputs` is how many logits the model gives."""
        assert vocabulary.tokenizer.pieces
        definition = vocabulary.tokenizer.pieces.definition
        self._subwords = open_subwords(definition, False)
        stored = json.loads(definition)
        self._special = {one["id"] for one in stored.get("added_tokens") or [] if one["special"]}
        # Whether the tokeniser puts the start token before every text that the model has seen.
        leading = _first_id(leading_id(stored), outputs)
        self.always_starts = leading is not None

        begin, end = (_first_id(config.get(key), outputs) for key in _MARKER_KEYS)
        newline = self._newline()
        starts = [one for one in (leading, begin, end, newline) if one is not None]
        if not starts:
            raise InputError("the model has no token to start a text with; set its bos_token_id")
        self.start, self.newline = starts[0], starts[-1]

        self.ids = self._ids_of(vocabulary, outputs)  # -1 for a word without one
        self.others = np.setdiff1d(np.arange(outputs), self.ids)  # the ids of <unk>
        # For <unk>, a special token would tell the model that a new text begins.
        stand_in = [self.start, *self._subwords.encode(["?"])[0]][-1]
        self.inputs = np.r_[np.where(self.ids < 0, stand_in, self.ids), self.start]

    def _newline(self) -> int | None:
        """It is cut after a letter, because a tokeniser may put a space before any text."""
        letter, both = self._subwords.encode(["a", "a\n"])
        is_one_more = both[:-1] == letter and self._subwords.decode([both])[0].endswith("\n")
        return both[-1] if is_one_more else None

    def _ids_of(self, vocabulary: Vocabulary, outputs: int) -> Array:
        names = self._subwords.names
        ids = {}
        for number, name in enumerate(names):
            if number not in self._special and number != self.newline and name not in MARKERS:
                ids[name] = number
        if max(ids.values(), default=0) >= outputs:
            raise InputError(
                f"the tokeniser has {len(names):,} tokens, but the model predicts {outputs:,}"
            )
        targets = np.array([ids.get(word, -1) for word in vocabulary.words])
        if vocabulary.eos >= 0:
            targets[vocabulary.eos] = self.newline
        return targets

    def cuts_lines_as_in_a_text(self) -> bool:
        """False where a newline joins the mark before it, or each line gets a leading space."""
        first, second, both = self._subwords.encode(["It is.", "So", "It is.\nSo"])
        return both == [*first, self.newline, *second]

    def samples(self) -> list[list[int]]:
        return [[self.start, *ids] for ids in self._subwords.encode(_SAMPLES)]


def _first_id(given: int | list[int] | None, outputs: int) -> int | None:
    ids = given if isinstance(given, list) else [given]
    return next((one for one in ids if one is not None and 0 <= one < outputs), None)
