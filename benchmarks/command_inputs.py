"""A folder of all that the commands read, each in proportion to a number of tokens."""

import os
from pathlib import Path

import pandas as pd
from xopen import xopen

DATA = Path(os.environ.get("LMDUEL_DATA", "absent"))
HYPOTHESES, FEWEST_REVIEWS = 4, 30
MODULE = """
from torch import nn

import lmduel


class Net(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.embedding, self.output = nn.Embedding(words, 32), nn.Linear(32, words)
        self.gru = nn.GRU(32, 32, batch_first=True)

    def forward(self, ids):
        return self.output(self.gru(self.embedding(ids))[0])


class Mine(lmduel.TorchModel):
    def build(self):
        return Net(len(self.vocabulary))
"""


def write_inputs(folder, lines, tokens):
    """Two texts of that size. What is to be scored has a fiftieth of it."""
    folder.mkdir()
    rest, held = iter(lines), max(tokens // 50, 200)
    for name, size in {"text.txt": tokens, "other.txt": tokens, "held.txt": held}.items():
        _write(folder / name, _first(rest, size))
    for name in ("held", "tuning"):
        _write_lists(folder / name, _first(rest, held / HYPOTHESES))
    (folder / "mine.py").write_text(MODULE)
    if DATA.exists():
        _write_pairs(folder / "pairs", tokens)
        _write_domains(folder / "domains", tokens)


def _first(lines, tokens):
    taken = []
    for line in lines:
        taken.append(line.strip())
        if (tokens := tokens - len(line.split())) <= 0:
            break
    return taken


def _write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _write_lists(stem, sentences):
    """Each hypothesis is its reference, begun at another word."""
    hypotheses = [
        f"u{number} ||| {' '.join(words[shift:] + words[:shift])}"
        for number, words in enumerate(map(str.split, sentences))
        for shift in reversed(range(HYPOTHESES))
    ]
    _write(stem.with_suffix(".nbest"), hypotheses)
    _write(stem.with_suffix(".ref"), [f"u{n} {line}" for n, line in enumerate(sentences)])


def _write_pairs(folder, tokens):
    """From Multi30k, whose two sides together have 790,000 tokens."""
    folder.mkdir()
    for split, name in {"train": "train", "valid": "val", "test": "test_2016_flickr"}.items():
        sides = {}
        for language in ("en", "fr"):
            with xopen(DATA / f"multi30k/{name}.lc.norm.tok.{language}.xz") as file:
                sides[language] = file.read().splitlines()
        count = len(_first(sides["en"], tokens / 2 if split == "train" else max(tokens / 400, 100)))
        for language, sentences in sides.items():
            _write(folder / f"{split}.{language}", sentences[:count])


def _write_domains(folder, tokens):
    folder.mkdir()
    for name in ("books", "kitchen"):
        reviews = pd.read_csv(DATA / f"amazon-text/{name}.csv.xz").sample(frac=1, random_state=0)
        count = max(len(_first(reviews.text, tokens / 2)), FEWEST_REVIEWS)
        reviews[:count].to_csv(folder / f"{name}.csv", index=False)
