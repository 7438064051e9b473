"""A finished run, looked at more closely: any two rows, and each word of its test text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmduel._util.files import EXPLORE_FILE, PathLike, write_text
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.loading import is_named, load_corpus
from lmduel.corpora.sources import Source
from lmduel.corpora.text import Text
from lmduel.corpora.words import Words
from lmduel.errors import InputError
from lmduel.harness.results import Comparison, Measure, Results, share_tokens
from lmduel.harness.run_scores import RunScores
from lmduel.reports import exploration
from lmduel.reports.document import figure_text
from lmduel.reports.verdict import comparison_text


@dataclass(frozen=True)
class Inspection:
    results: Results
    folder: Path
    test: Text | None = None  # where the run was made in this process

    def comparison(self, first: str, second: str) -> Comparison:
        rows = self.results.row(first), self.results.row(second)
        measure: Measure = "ppl" if share_tokens(list(rows)) else "bpb"
        scores = RunScores.read(self.folder, self.results)
        return scores.compare(*rows, self.results.measure if self.results.task else measure)

    def surprisals(self, corpus: Source | Corpus | None) -> dict[str, Any]:
        scores, words = self._words(corpus)
        columns = {"document": words.documents, "line": words.lines, "word": words.spellings}
        for name, one in scores.rows.items():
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
        if path.exists() and not exploration.is_exploration(path):
            raise InputError(f"{path} exists and is not such a page; choose another --out")
        scores, words = self._words(corpus)
        bits = [bits for row in rows if (bits := scores.of(row).word_bits) is not None]
        sizes = [f"{row.name} {figure_text(row.test_bpb, 'bpb')}" for row in rows]
        about = [
            f"{first} against {second}, on {self.results.corpus.name}",
            f"{comparison_text(self.comparison(first, second))} Bits per byte: {', '.join(sizes)}.",
        ]
        write_text(path, exploration.exploration(words, [first, second], bits, about))
        return path

    def _words(self, corpus: Source | Corpus | None) -> tuple[RunScores, Words]:
        """The run's folder holds no text, so it is read again and checked."""
        if self.results.task:
            raise InputError(
                f"words have surprisals under language models, not in {self.results.task}"
            )
        scores = RunScores.read(self.folder, self.results)
        if corpus is None:
            test = self.test or self._own_corpus().texts["test"]
        elif isinstance(corpus, Corpus):
            test = corpus.texts["test"]
        else:
            test = load_corpus(corpus, **self.results.corpus.options).texts["test"]
        if test.measure.digest != scores.text_digest:
            raise InputError(
                f"that is not the test text that this run scored, in {self.results.corpus.name}; "
                "--corpus says where it is now"
            )
        return scores, Words.of(test)

    def _own_corpus(self) -> Corpus:
        name = self.results.corpus.name
        if not (is_named(name) or Path(name).exists()):
            raise InputError(f"the run read {name}, which is no file here; give it as --corpus")
        return load_corpus(name, **self.results.corpus.options)
