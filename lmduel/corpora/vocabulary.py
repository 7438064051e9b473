"""The words that a model predicts, and the one way from tokens to their ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel.corpora.characters import are_composed, composed
from lmduel.corpora.reader import Reader
from lmduel.corpora.sources import Source
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS, MARKERS, NAME, UNK, WRITTEN_UNKNOWNS, Tokens
from lmduel.corpora.word_counts import WordCounts
from lmduel.corpora.wordtable import WordTable
from lmduel.errors import InputError

LARGEST_VOCABULARY = 50_000_000

UnknownIs = Literal["many words", "written", "as it stands"]
"""What `<unk>` means: all the words left out; a word that the training text wrote, which left none
out; or, in a model that does not say, whatever one unknown word is to get."""


@dataclass(frozen=True)
class Vocabulary:
    """`<unk>` is word 0 and `</s>`, where there are sentences, word 1.

    `<s>` is never predicted, so it is not a word; as context it has the id `len(vocabulary)`.
    """

    words: list[str] = field(repr=False)
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    unknown_is: UnknownIs = "many words"

    @staticmethod
    def of(words: Iterable[str], tokenizer: Tokenizer) -> "Vocabulary":
        """The markers that `tokenizer` calls for, then `words` without repeats."""
        reserved = _reserved(tokenizer)
        distinct = dict.fromkeys(words)
        for marker in (*MARKERS, *reserved):
            distinct.pop(marker, None)
        if len(distinct) > LARGEST_VOCABULARY:
            raise InputError(
                f"{len(distinct):,} words are more than the limit of {LARGEST_VOCABULARY:,}; "
                "use a smaller vocabulary"
            )
        return Vocabulary([*reserved, *distinct], tokenizer)

    @staticmethod
    def learn(
        text: WordCounts, tokenizer: Tokenizer, min_count: int | None, max_size: int | None = None
    ) -> "Vocabulary":
        """The commonest words of a text; of two equally common, the earlier comes first."""
        counts, written = text.counts.copy(), _written_unknowns(text)
        unknown = counts[written].sum()
        counts[written] = counts[: len(MARKERS)] = 0
        every_token = tokenizer.every_token() if min_count in (None, 1) and not max_size else None
        if min_count is None:
            # Where <unk> is already about as common as rare words, someone has made the cut.
            is_cut = unknown >= max(1, np.count_nonzero(counts == 1))
            min_count = 1 if is_cut or every_token else 2
        if _folds_case(tokenizer):
            counts[[word != word.lower() and word != "I" for word in text.words]] = 0
        ranked = np.lexsort((text.first_seen, -counts))[: np.count_nonzero(counts >= min_count)]
        words = [text.words[number] for number in ranked.tolist()]
        if _folds_case(tokenizer):
            words = [word.lower() for word in words]
        if every_token:
            listed = set(every_token).difference(WRITTEN_UNKNOWNS)
            words = [word for word in (*words, *every_token) if word in listed]
        if max_size is not None:
            words = words[: max(0, max_size - len(_reserved(tokenizer)))]
        return Vocabulary.of(words, tokenizer)

    def trained_on(self, text: WordCounts) -> "Vocabulary":
        """The same words, knowing what `<unk>` means in their training text."""
        written = _written_unknowns(text)
        if not text.counts[written].any():
            return self
        is_cut = self.lookup(text.words) == UNK
        is_cut[written] = is_cut[: len(MARKERS)] = False
        return self if text.counts[is_cut].any() else replace(self, unknown_is="written")

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def eos(self) -> int:
        """The id of `</s>`, or -1 for text that is one stream."""
        return -1 if self.tokenizer.sentences == "none" else EOS

    @property
    def bos(self) -> int:
        return len(self.words)

    @cached_property
    def index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def table(self) -> WordTable:
        return WordTable(self.words)

    @cached_property
    def reader(self) -> Reader:
        """The tokeniser, for text that is to be scored."""
        return Reader.of(self.tokenizer, self.words)

    @cached_property
    def line_reader(self) -> Reader:
        """For lines that must each stay one sentence, even if blank."""
        return replace(self.reader, sentences="every-line")

    @cached_property
    def _is_composed(self) -> bool:
        return are_composed(self.words)

    @cached_property
    def _by_composed_form(self) -> dict[str, int]:
        return {composed(word): number for word, number in reversed(self.index.items())}

    def match(self, words: list[str]) -> Ids:
        """As `lookup`, but failing that a word with the same accents in another form.

        Another tool's model may have decomposed words, which composed text must still find.
        """
        ids = self.lookup(words)
        if self.tokenizer.composes and self.tokenizer.kind == "whitespace" and not ids.all():
            unknown = np.flatnonzero(ids == UNK)
            missed = [words[at] for at in unknown.tolist()]
            if not (self._is_composed and are_composed(missed)):
                ids[unknown] = [self._by_composed_form.get(composed(w), UNK) for w in missed]
        return ids

    def lookup(self, words: list[str]) -> Ids:
        """Each word's id, or that of `<unk>`."""
        if _folds_case(self.tokenizer):
            name = self.index[NAME]
            found = (self.index.get(w.lower(), UNK if w == w.lower() else name) for w in words)
            return np.fromiter(found, np.int32, len(words))
        return self.table.find(words)

    def as_written(self, tokens: Tokens) -> Tokens:
        """The tokens with the case and the names that this vocabulary gives them."""
        if not _folds_case(self.tokenizer):
            return tokens
        words = tokens.words[len(MARKERS) :]
        pairs = zip(words, self.lookup(words).tolist(), strict=True)
        return tokens.respell([[word if at == UNK else self.words[at]] for word, at in pairs])

    def scored(self, tokens: Tokens) -> Ids:
        """Those of `tokens.ids` that are events: a stream has no `</s>`."""
        return tokens.ids if self.eos == EOS else tokens.ids[tokens.ids != EOS]

    def events(self, tokens: Tokens) -> Ids:
        return self.match(tokens.words)[self.scored(tokens)]

    def encode(self, source: Source) -> Ids:
        """The events of a file, a folder or a list of lines."""
        return self.events(self.reader.read(source))

    def history(self, text: str) -> Ids:
        """The events of an unfinished sentence."""
        return self.events(self.reader.unfinished(text))

    def plain_line(self, line: str) -> str | None:
        """The line, if splitting it at its spaces is all that is left for the reader to do."""
        is_plain = self._only_splits and line.isprintable() and "<" not in line
        if not (is_plain and (line.isascii() or are_composed([line]))):
            return None
        return line.lower() if self.tokenizer.lowercase else line

    @cached_property
    def _only_splits(self) -> bool:
        is_plain = self.tokenizer.kind == "whitespace" and self.tokenizer.sentences != "prose"
        return is_plain and self._is_composed

    def line_so_far(self, history: Ids) -> Ids:
        return history[np.flatnonzero(history == self.eos).max(initial=-1) + 1 :]

    def sentence_starts(self, ids: Ids) -> Array:
        return np.r_[0, np.flatnonzero(ids[:-1] == self.eos) + 1]

    def words_before(self, ids: Ids) -> Array:
        """For each event, how many precede it in its sentence."""
        places, starts = np.arange(len(ids)), self.sentence_starts(ids)
        return places - starts[starts.searchsorted(places, side="right") - 1]


def _reserved(tokenizer: Tokenizer) -> list[str]:
    markers = MARKERS[: EOS if tokenizer.sentences == "none" else EOS + 1]
    return [*markers, NAME] if _folds_case(tokenizer) else markers


def _folds_case(tokenizer: Tokenizer) -> bool:
    """The news tokeniser leaves capitals to the vocabulary, which tells words from names."""
    return tokenizer.name == "news" and not tokenizer.common_words


def _written_unknowns(text: WordCounts) -> list[int]:
    return [text.words.index(word) for word in WRITTEN_UNKNOWNS if word in text.words]
