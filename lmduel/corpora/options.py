"""The choices that turn a text into a corpus."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from lmduel._util.arrays import Array
from lmduel.corpora.sources import Document, Source, documents, open_text
from lmduel.corpora.tokenizer import Sentences, Tokenizer
from lmduel.corpora.tokens import Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError, first_problem

_TOKENIZERS = ("whitespace", "words", "news", "chars")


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

    def make_tokenizer(self) -> Tokenizer:
        raw_prose = self.tokenizer in ("words", "news")
        sentences = self.sentences or ("prose" if raw_prose else "lines")
        if self.tokenizer in _TOKENIZERS:
            return Tokenizer(self.tokenizer, self.lowercase, sentences)
        if not Path(self.tokenizer).is_file():
            raise InputError(
                f"--tokenizer {self.tokenizer} is neither a tokenizer.json file nor one of "
                f"{', '.join(_TOKENIZERS)}"
            )
        with open_text(Path(self.tokenizer), "utf-8") as file:
            return Tokenizer("subwords", self.lowercase, sentences, file.read())

    def read(self, source: Source) -> tuple[Tokens, Array]:
        return self.make_tokenizer().read(self.documents(source))

    def documents(self, source: Source) -> Iterator[Document]:
        return documents(source, self.encoding, self.column)

    def make_vocabulary(self, tokens: Tokens) -> Vocabulary:
        tokenizer = self.make_tokenizer()
        if self.vocab is None:
            return Vocabulary.learn(tokens, tokenizer, self.min_count, self.max_vocab)
        if self.min_count not in (None, 1) or self.max_vocab:
            raise InputError("--vocab fixes the words; leave out --min-count and --max-vocab")
        lowercase = self.lowercase and not tokenizer.definition
        listed, _ = Tokenizer(lowercase=lowercase).read(documents(self.vocab, self.encoding))
        if not len(listed):
            raise InputError(f"{self.vocab} lists no words")
        return Vocabulary.of(listed.words, tokenizer)
