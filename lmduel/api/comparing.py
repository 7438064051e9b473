"""A finished run, looked at more closely: any two rows, and each word of its test text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmduel._util.files import PathLike, write_text
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.loading import load_corpus
from lmduel.corpora.sources import Source
from lmduel.corpora.text import Text
from lmduel.corpora.words import Words
from lmduel.errors import InputError
from lmduel.harness.evidence import RunEvidence
from lmduel.harness.results import Comparison, Measure, Results, share_tokens
from lmduel.reports import exploration
from lmduel.reports.document import figure_text
from lmduel.reports.verdict import comparison_text

EXPLORE_FILE = "explore.html"


@dataclass(frozen=True)
class CloseLook:
    results: Results
    folder: Path
    test: Text | None = None  # where the run was made in this process

    def comparison(self, first: str, second: str) -> Comparison:
        rows = self.results.row(first), self.results.row(second)
        measure: Measure = "ppl" if share_tokens(list(rows)) else "bpb"
        evidence = RunEvidence.read(self.folder, self.results)
        return evidence.compare(*rows, self.results.measure if self.results.task else measure)

    def surprisals(self, corpus: Source | Corpus | None) -> dict[str, Any]:
        evidence, words = self._words(corpus)
        columns = {"document": words.documents, "line": words.lines, "word": words.spellings}
        for name, one in evidence.rows.items():
            assert one.word_bits is not None
            columns[f"{name} (row)" if name in columns else name] = one.word_bits.astype(float)
        return columns

    def explore(
        self, first: str, second: str, out: PathLike | None, corpus: Source | Corpus | None
    ) -> Path:
        path, rows = (
            Path(out or self.folder / EXPLORE_FILE),
            [*map(self.results.row, (first, second))],
        )
        if first == second:
            raise InputError(f"name two different rows, not {first} twice")
        if path.is_dir() or (path.is_file() and not _is_our_page(path)):
            raise InputError(f"{path} exists and is not such a page; choose another --out")
        evidence, words = self._words(corpus)
        bits = [bits for row in rows if (bits := evidence.of(row).word_bits) is not None]
        sizes = [f"{row.name} {figure_text(row.test_bpb, 'bpb')}" for row in rows]
        about = [
            f"{first} against {second}, on {self.results.corpus.name}",
            f"{comparison_text(self.comparison(first, second))} Bits per byte: {', '.join(sizes)}.",
        ]
        write_text(path, exploration.exploration(words, [first, second], bits, about))
        return path

    def _words(self, corpus: Source | Corpus | None) -> tuple[RunEvidence, Words]:
        """The run's folder holds no text, so it is read again and checked."""
        if self.results.task:
            raise InputError(
                f"words have surprisals under language models, not in {self.results.task}"
            )
        evidence, facts = RunEvidence.read(self.folder, self.results), self.results.corpus
        test = self.test if corpus is None else None
        if test is None:
            try:
                if not isinstance(corpus, Corpus):
                    corpus = load_corpus(facts.name if corpus is None else corpus, **facts.options)
            except InputError as error:
                raise InputError(f"{error}; --corpus says where the run's text is now") from None
            test = corpus.texts["test"]
        if test.measure.digest != evidence.text_digest:
            raise InputError(
                f"that is not the test text that this run scored, in {facts.name}; "
                "--corpus says where it is now"
            )
        return evidence, Words.of(test)


def _is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return exploration.MARK.encode() in file.read(1000)
