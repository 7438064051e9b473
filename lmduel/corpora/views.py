"""From what a row asks for to its view of the corpus. Rows that ask alike share one."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from lmduel._util import progress
from lmduel.corpora import lossless
from lmduel.corpora.characters import spelt_as_in
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.named import NAMED
from lmduel.corpora.options import RowOptions
from lmduel.corpora.pieces import Pieces, choose_pieces
from lmduel.corpora.split_folders import training_part
from lmduel.corpora.text import Text
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS, MARKERS, UNK, WRITTEN_UNKNOWNS, Tokens
from lmduel.corpora.view import View
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError

_SAMPLE_CHARACTERS = 20_000


class Views:
    def __init__(self, corpus: Corpus, whole: Text | None = None) -> None:
        """Vocabularies are learned from `whole`, where training holds out a part of it."""
        self.corpus, self.whole = corpus, whole or corpus.texts["train"]
        is_from_all = corpus.name in NAMED and NAMED[corpus.name].vocabulary_from_all_splits
        self._usual = corpus.view
        if is_from_all and not corpus.options.vocab:
            self._usual = replace(corpus.view, has_seen_test=True)
        self.pieces, self.view = cache(self._pieces), cache(self._view)
        self.union, self.with_rare_words = cache(self._union), cache(self._with_rare_words)
        self._cut, self._read = cache(Text.cut), cache(self._own_text)

    def _pieces(self, tokens: str) -> Pieces | None:
        if tokens == "corpus":
            return None
        progress.report(f"choosing {tokens} tokens")
        pieces = choose_pieces(tokens, self.whole.lines)
        if pieces.definition:
            self._require_faithful(pieces, tokens)
        return pieces

    def _require_faithful(self, pieces: Pieces, tokens: str) -> None:
        head, _ = self.whole.tokens.cut(min(len(self.whole.tokens), _SAMPLE_CHARACTERS // 5))
        names, ids = pieces.cut(self.whole.tokenizer.lines_of(head))
        is_changed = np.array([lossless.is_kept_text(name) for name in names])
        if np.mean(is_changed[ids]) > 1 / 3:
            raise InputError(
                f"tokens={tokens} does not give this text back, so most of it would have to be "
                f"spelled; to make what it gives the text of every row, use --tokenizer {tokens}"
            )

    def _view(self, row: RowOptions, pieces: Pieces | None) -> View:
        """`pieces` stands for `row.tokens`, which another part of a mixture may have named."""
        corpus = self.corpus
        if pieces is None and row.is_default:
            return self._usual
        tokenizer = self._tokenizer(pieces)
        texts = self._texts(tokenizer)
        counted = self._cut(self.whole, tokenizer).tokens
        if row.train:
            own = self._cut(self._read(row.train), tokenizer).tokens
            counted = Tokens.pooled([own, counted]) if row.pool else own
            train = Tokens.pooled([own, texts["train"].tokens]) if row.pool else own
            texts["train"] = Text(tokenizer, train)
        options = corpus.options.for_row(row, tokenizer, has_own_tokens=pieces is not None)
        view = View(
            corpus.protocol if pieces is None else f"{corpus.protocol}+{pieces.kind}",
            options.make_vocabulary(counted, tokenizer),
            texts,
            tokens="corpus" if pieces is None else pieces.name,
            has_own_text=row.train is not None,
            is_capped=bool(options.vocab or options.max_vocab or row.min_count),
        )
        if view.events["train"].max() <= max(UNK, view.vocabulary.eos):
            raise InputError(
                f"every training word is unknown to the row with {row}; set min_count=1 for it"
            )
        return view

    def of_file(self, words: list[str], pieces: Pieces | None) -> View:
        """For a model that comes with its words."""
        usual = self.view(RowOptions(), pieces)
        if {*words, *MARKERS} == {*usual.vocabulary.words, *MARKERS}:
            return usual
        words = spelt_as_in(words, usual.spelling.words)
        listed = Vocabulary.of(words, usual.vocabulary.tokenizer)
        vocabulary = replace(listed, unknown_is=usual.vocabulary.unknown_is)
        return View(
            usual.protocol,
            vocabulary,
            usual.texts,
            usual.tokens,
            has_own_text=True,
            file_words=words,
        )

    def _union(self, views: tuple[View, ...]) -> View:
        """Over the words of all."""
        return self._over([word for view in views for word in view.vocabulary.words], views)

    def _with_rare_words(self, view: View) -> View:
        """With every word of the texts that it learned from, where no size was asked for."""
        words = [*view.vocabulary.words, *_rare_words(view)]
        return self._over([w for w in words if w not in WRITTEN_UNKNOWNS], (view,))

    def _over(self, words: list[str], views: tuple[View, ...]) -> View:
        first = views[0]
        is_written = all(view.vocabulary.unknown_is == "written" for view in views)
        vocabulary = Vocabulary.of(words, self._tokenizer(first.vocabulary.tokenizer.pieces))
        return View(
            first.protocol,
            replace(vocabulary, unknown_is="written") if is_written else vocabulary,
            self._texts(vocabulary.tokenizer),
            first.tokens,
            has_own_text=any(view.has_own_text for view in views),
            has_seen_test=any(view.has_seen_test for view in views),
            learned_from=views,
        )

    def _tokenizer(self, pieces: Pieces | None) -> Tokenizer:
        own = self.corpus.vocabulary.tokenizer
        if own.name == "news":  # the corpus's vocabulary told words from names in this text
            own = replace(own, common_words=" ".join(self.corpus.vocabulary.words))
        return own if pieces is None else replace(own, pieces=pieces)

    def _texts(self, tokenizer: Tokenizer) -> dict[str, Text]:
        return {split: self._cut(text, tokenizer) for split, text in self.corpus.texts.items()}

    def _own_text(self, path: Path) -> Text:
        progress.report(f"reading {path}")
        tokens = self.corpus.read(training_part(path))
        if not np.any(tokens.ids != EOS):
            raise InputError(f"train={path} has no text")
        return self.corpus.text_of(tokens)


def _rare_words(view: View) -> list[str]:
    if view.learned_from:
        return [word for part in view.learned_from for word in _rare_words(part)]
    return [] if view.is_capped else view.spelling.words
