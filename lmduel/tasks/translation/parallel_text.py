"""A parallel text as a benchmark."""

from pathlib import Path
from typing import Any

import numpy as np

from lmduel.corpora.documents import whole_records
from lmduel.corpora.options import TextOptions
from lmduel.corpora.pieces import Pieces
from lmduel.corpora.split_folders import SPLITS
from lmduel.corpora.tables import Columns
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.evaluation import Estimate
from lmduel.tasks.benchmark import (
    Benchmark,
    BenchmarkMetadata,
    Cell,
    Figures,
    Outputs,
    TaskData,
    content_hash,
    require_among,
    share_within,
    vocabulary_hash,
)
from lmduel.tasks.system import System
from lmduel.tasks.translation.files import folder_files, multi30k_files
from lmduel.tasks.translation.metrics import Scorer, length_bins
from lmduel.tasks.translation.sentences import Pairs, Sentences
from lmduel.tasks.translation.texts import SourceText, as_sentences, require_short, tokenised
from lmduel.tasks.translation.translator import ParallelTraining

LONGEST_TRAINED = 200  # tokens; aligning a pair takes time in the cube of its length
_SCORED = SPLITS[1:]


class ParallelText(Benchmark):
    task, reference = "translation", "phrase"

    def __init__(self, name: str, is_named: bool, options: dict[str, Any]) -> None:
        self.name, self.options, self._notes = name, options, list[str]()
        if is_named:
            require_among(options, ["pair"], name)
            files, text = multi30k_files(options.get("pair", "en-fr")), TextOptions()
        else:
            require_among(options, ["pair", "tokenizer", "lowercase", "encoding"], self.task)
            files = folder_files(Path(name), options.get("pair"))
            text = TextOptions(tokenizer="words").overridden(**options | {"pair": None})
        (source, source_files), (target, target_files) = files.items()
        self.cells, tokenizer = [(source, target)], _tokenizer(text)
        self._files = dict(zip(SPLITS, zip(source_files, target_files, strict=True), strict=True))
        tokens = {split: _read(*self._files[split], tokenizer, text.encoding) for split in SPLITS}
        words = (word for side in tokens["train"] for word in side.words)
        self.vocabulary = Vocabulary.of(words, tokenizer)
        pairs = {split: self._pairs(split, *tokens[split]) for split in SPLITS}
        self._data = self._task_data(pairs)
        self._sources = {split: SourceText(tokens[split][0], self.vocabulary) for split in _SCORED}
        lines = {split: list(map(tokenizer.lines_of, tokens[split])) for split in SPLITS}
        self._references = {split: lines[split][1] for split in _SCORED}
        self._scorer = Scorer(tokenizer, self._references["valid"])
        self._bins = length_bins(pairs["test"].source.lengths)
        self.facts = self._facts(pairs, lines)

    def _pairs(self, split: str, source: Tokens, target: Tokens) -> Pairs:
        pairs = Pairs(as_sentences(source, self.vocabulary), as_sentences(target, self.vocabulary))
        lengths, files = np.stack([pairs.source.lengths, pairs.target.lengths]), self._files[split]
        is_empty, is_long = (lengths == 0).any(axis=0), (lengths > LONGEST_TRAINED).any(axis=0)
        if is_empty.all():
            raise InputError(f"{files[0]} and {files[1]} have no line with text on both sides")
        if split != "train":
            require_short(pairs.source, str(files[0]))
            require_short(pairs.target, str(files[1]))
            if is_empty.any():
                share = f"{is_empty.sum():,} of {len(pairs):,} {split} pairs"
                self._notes.append(f"Scored as they stand, with an empty side: {share}")
            return pairs
        too_long = f"over {LONGEST_TRAINED} tokens on a side"
        if (is_empty | is_long).all():
            raise InputError(f"every line of {files[0]} has {too_long}; give a sentence to a line")
        for reason, which in (("an empty side", is_empty), (too_long, is_long & ~is_empty)):
            if which.any():
                self._notes.append(
                    f"Left out of training, with {reason}: {which.sum():,} of {len(pairs):,} pairs"
                )
        return pairs.select(np.flatnonzero(~(is_empty | is_long)))

    def _task_data(self, pairs: dict[str, Pairs]) -> TaskData:
        training = ParallelTraining(pairs["train"], pairs["valid"])
        seen = [
            side.events()
            for split in SPLITS[:2]
            for side in (pairs[split].source, pairs[split].target)
        ]
        inputs = {split: pairs[split].source for split in _SCORED}
        return TaskData(
            self.vocabulary,
            training,
            len(training.train.target.ids),
            content_hash([vocabulary_hash(self.vocabulary), *seen]),
            inputs,
            {split: content_hash([split, one.events()])[:16] for split, one in inputs.items()},
        )

    def _facts(
        self, pairs: dict[str, Pairs], lines: dict[str, list[list[str]]]
    ) -> BenchmarkMetadata:
        scorers = self._scorer.signatures()
        hashes = {split: content_hash(map("\n".join, lines[split])) for split in SPLITS}
        protocol = content_hash([scorers[0].partition("|version")[0]])[:8]
        both = {split: list(zip(*lines[split], strict=True)) for split in SPLITS}
        return BenchmarkMetadata(
            f"{'-'.join(self.cells[0])}/{protocol}/{content_hash(hashes[s] for s in _SCORED)[:12]}",
            hashes["train"][:12],
            {split: len(pairs[split]) for split in SPLITS},
            {label: len(numbers) for label, numbers in self._bins.items()},
            {
                (split, other): share_within(both[split], filter(all, both[other]))
                for split, other in (("valid", "train"), ("test", "train"), ("test", "valid"))
            },
            scorers,
            self._notes,
        )

    def data(self, kind: type[System], cell: Cell) -> TaskData:
        return self._data

    def figures(self, outputs: Outputs, reference: Outputs | None) -> Figures:
        (cell,), scorer = self.cells, self._scorer
        metrics: dict[str, Estimate] = {}
        for split in _SCORED:
            ours = self._sources[split].written(Sentences(**outputs[cell][split]))
            counts = scorer.counts(ours, self._references[split])
            metrics[f"{split}_bleu"] = scorer.bleu(counts)
            metrics[f"{split}_chrf"] = scorer.chrf(ours, self._references[split])
        by_length = {label: scorer.bleu(counts[numbers]) for label, numbers in self._bins.items()}
        return Figures({cell: metrics["valid_bleu"].value}, metrics, by_length)


def _tokenizer(text: TextOptions) -> Tokenizer:
    if text.tokenizer not in ("words", "whitespace"):
        raise InputError("for translation, --tokenizer is words, or whitespace for tokenised text")
    pieces = Pieces("words") if text.tokenizer == "words" else None  # they keep their spaces
    return Tokenizer("whitespace", text.lowercase, "every-line", pieces=pieces)


def _read(source: Path, target: Path, tokenizer: Tokenizer, encoding: str) -> list[Tokens]:
    sides = [
        [one.text for one in whole_records(path, encoding, Columns())] for path in (source, target)
    ]
    shared = min(map(len, sides))
    # Blank last lines are no fault.
    if any(line.strip() for side in sides for line in side[shared:]):
        raise InputError(
            f"{source} has {len(sides[0]):,} lines but {target} has {len(sides[1]):,}; "
            "each line of one must translate the same line of the other"
        )
    while shared and not any(side[shared - 1].strip() for side in sides):
        shared -= 1
    return [tokenised(side[:shared], tokenizer) for side in sides]
