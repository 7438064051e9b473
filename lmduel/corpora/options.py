"""The choices that turn a text into a corpus, and those that a row makes for itself."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from lmduel.corpora.languages import language_code
from lmduel.corpora.pieces import FEWEST_BPE, MOST_BPE, Pieces, bpe_size
from lmduel.corpora.sources import Source
from lmduel.corpora.subwords import read_definition
from lmduel.corpora.tokenizer import Sentences, Tokenizer
from lmduel.corpora.tokens import WRITTEN_UNKNOWNS, Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import WordCounts
from lmduel.corpora.word_lists import read_word_list
from lmduel.errors import InputError, first_problem

_TOKENIZERS = ("whitespace", "words", "news", "chars", "kenlm")


class RowOptions(BaseModel):
    """Keys that a spec of any family takes."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    tokens: str | None = None
    min_count: int | None = Field(default=None, ge=1)
    max_vocab: int | None = Field(default=None, ge=3)
    train: Path | None = None
    pool: bool = False  # whether the corpus's training split is added to `train`

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.pool and not self.train:
            raise ValueError("pool=yes adds the corpus to another text; name it with train=PATH")
        size = bpe_size(self.tokens or "")
        if size is not None and not FEWEST_BPE <= size <= MOST_BPE:
            raise ValueError(f"tokens={self.tokens}: give {FEWEST_BPE} to {MOST_BPE:,} pieces")
        return self

    @property
    def is_default(self) -> bool:
        """Apart from the tokens."""
        return not (self.min_count or self.max_vocab or self.train)

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.given().items()) or "these tokens"


class TextOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tokenizer: str = "whitespace"
    lowercase: bool = False
    sentences: Sentences | None = None
    min_count: int | None = Field(default=None, ge=1)
    max_vocab: int | None = Field(default=None, ge=3)
    vocab: Path | None = None
    split: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (80, 10, 10)
    shuffle: bool = False
    encoding: str = "utf-8"
    column: str | None = None
    verbatim: bool = False
    language: str | None = None

    def overridden(self, **choices: Any) -> "TextOptions":
        """A copy with the choices that are not None."""
        given = {key: value for key, value in choices.items() if value is not None}
        if isinstance(given.get("split"), str):
            given["split"] = given["split"].replace(",", "/").split("/")
        if len(given.get("split", self.split)) != 3:
            raise InputError("--split takes three shares, such as 80/10/10")
        try:
            return TextOptions(**self.model_dump(exclude_unset=True) | given)
        except ValidationError as error:
            raise InputError(first_problem(error)) from None

    @property
    def has_subwords(self) -> bool:
        return self.tokenizer not in _TOKENIZERS

    def for_row(self, row: RowOptions, tokenizer: Tokenizer, has_own_tokens: bool) -> "TextOptions":
        """The rule for a row's vocabulary: the corpus's, as far as it suits the row's tokens."""
        changes: dict[str, Any] = {}
        if has_own_tokens or row.min_count or row.max_vocab:
            changes["vocab"] = None
        if has_own_tokens and tokenizer.every_token():
            changes |= {"min_count": None, "max_vocab": None}
        changes |= row.model_dump(include={"min_count", "max_vocab"}, exclude_none=True)
        return self.model_copy(update=changes)

    def make_tokenizer(self) -> Tokenizer:
        definition = ""
        if self.has_subwords:
            if not Path(self.tokenizer).exists():
                raise InputError(
                    f"--tokenizer {self.tokenizer} is neither a tokeniser's file nor one of "
                    f"{', '.join(_TOKENIZERS)}"
                )
            definition = read_definition(Path(self.tokenizer))
        has_words = self.tokenizer in ("words", "news")
        sentences = self.sentences or ("prose" if has_words else "lines")
        if self.language and (self.verbatim or not (has_words or sentences == "prose")):
            raise InputError("--language is for prose: --tokenizer words, or --sentences prose")
        if self.verbatim:
            return Tokenizer("verbatim", False, "every-line", pieces=self._pieces(definition))
        name = "subwords" if definition else self.tokenizer
        language = language_code(self.language or "en")
        tokenizer = Tokenizer(name, self.lowercase, sentences, definition, language=language)
        if name == "kenlm":
            return replace(tokenizer, name="whitespace", spaces="ascii", composes=False)
        return tokenizer

    def _pieces(self, definition: str) -> Pieces:
        if self.lowercase or self.sentences not in (None, "every-line") or self.tokenizer == "news":
            raise InputError(
                "--verbatim keeps every byte, so it goes with none of --lowercase, --sentences, "
                "--tokenizer news and a named corpus that sets them"
            )
        if definition:
            return Pieces(Path(self.tokenizer).absolute().name, definition)
        return Pieces("chars" if self.tokenizer == "chars" else "words")

    def read(self, source: Source) -> Tokens:
        return self.make_tokenizer().read(source, self.encoding, self.column)

    def make_vocabulary(self, tokens: Tokens, tokenizer: Tokenizer) -> Vocabulary:
        return self.vocabulary_for(WordCounts.of(tokens.words, tokens.ids), tokenizer)

    def vocabulary_for(self, text: WordCounts, tokenizer: Tokenizer) -> Vocabulary:
        if self.vocab is None:
            learned = Vocabulary.learn(text, tokenizer, self.min_count, self.max_vocab)
            return learned.trained_on(text)
        if self.min_count not in (None, 1) or self.max_vocab:
            raise InputError("--vocab fixes the words; leave out --min-count and --max-vocab")
        listed = read_word_list(self.vocab, self.encoding, tokenizer)
        words = (word for word in listed if word not in WRITTEN_UNKNOWNS)
        return Vocabulary.of(words, tokenizer).trained_on(text)
