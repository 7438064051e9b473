"""A text that passes through disk, in batches and shards, gives the bytes that it gives whole."""

import errno
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMOOTHERS, command, english, require_module, sentences, write

import lmduel
from lmduel.baselines.ngrams import smoother
from lmduel.corpora.options import TextOptions
from lmduel.corpora.tokens import Tokens

LINES = sentences(400)


@pytest.fixture
def cramped(monkeypatch):
    """With a limit, every shard, block, window and page is one of many. Lists each job on disk."""
    jobs, count_on_disk = [], smoother.count_on_disk

    def noted(*arguments):
        jobs.append(arguments)
        return count_on_disk(*arguments)

    monkeypatch.setattr(smoother, "count_on_disk", noted)
    monkeypatch.setattr(smoother, "room_within", lambda limit: 4000)
    monkeypatch.setattr("lmduel.baselines.ngrams.shards._SHARDS_SHARE", 20)
    monkeypatch.setattr("lmduel._util.scratch._PAGE_BYTES", 1000)
    monkeypatch.setattr("lmduel._util.scratch._HELD_IN_MEMORY", 5000)
    for module in ("_util.workspace", "baselines.ngrams.levels", "baselines.ngrams.shards"):
        monkeypatch.setattr(f"lmduel.{module}.BLOCK", 300)
    return jobs


def written(spec, text, name="m.arpa", **options):
    lmduel.train(spec, text, name, **options)
    return Path(name).read_bytes()


@pytest.mark.parametrize("keys", ["n=1", "n=4", "n=4,cutoffs=0/1/2", "n=3,prune=1e-4"])
@pytest.mark.parametrize("family", SMOOTHERS)
def test_every_smoother_writes_the_same_bytes_from_disk(family, keys, request):
    whole = written(f"{family}:{keys}", LINES)
    jobs = request.getfixturevalue("cramped")
    assert written(f"{family}:{keys}", LINES, memory="1M") == whole and jobs


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from("aaaabbc"), max_size=40).map(" ".join), max_size=12),
    st.integers(1, 7),
    st.sampled_from(["lines", "every-line", "none"]),
)
def test_a_word_too_common_for_one_shard(cramped, monkeypatch, lines, order, cut):
    monkeypatch.setattr(smoother, "room_within", lambda limit: 200)
    spec, lines = f"kn:n={order}", [*lines, "a b"]
    whole = written(spec, lines, "m.lm", sentences=cut)
    assert written(spec, lines, "m.lm", sentences=cut, memory="1M") == whole


def test_a_job_that_does_not_fit_goes_to_disk_by_itself(cramped, monkeypatch):
    whole = written("kn", LINES)
    assert not cramped
    monkeypatch.setattr(smoother, "available_bytes", lambda: 10_000)
    assert written("kn", LINES) == whole and cramped


@pytest.mark.usefixtures("no_plots")
def test_the_limit_reaches_rows_and_parts_of_mixtures(cramped, cli, text_file):
    free = lmduel.run(text_file, models=["wb"], cache=False).table
    cli("run", text_file, "--model=wb", "--memory=1M", "--out=r")
    assert lmduel.report("r").table.test_ppl.equals(free.test_ppl) and len(cramped) == 1
    said = cli("train", "kn+wb", text_file, "--memory=1M", "--out=m.lm").err
    assert "held in memory" in said and len(cramped) == 3


def test_dask_workers_count_the_shards(cramped, cli):
    distributed, whole = require_module("distributed"), written("kn:n=3", LINES[:60])
    how = {"processes": False, "dashboard_address": None, "protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=1, **how) as cluster:
        limit = "--scheduler", cluster.scheduler_address, "--memory=1M"
        cli("train", "kn:n=3", write("t.txt", LINES[:60]), "--out=d.arpa", *limit)
        assert cluster.workers[0].state.executed_count > 3
    assert Path("d.arpa").read_bytes() == whole


@pytest.mark.parametrize("spec", ["kn", "jm", "kn:tokens=chars"])
def test_several_files_are_one_text(cli, spec):
    write("a.txt", LINES[:100])
    write("texts/a.txt", LINES[:100])
    write("split/train.txt", LINES[100:300])
    for name in ("valid", "test"):
        write(f"split/{name}.txt", ["never learned"])
    cli("train", spec, "a.txt", "split", "-", "--out=s.arpa", stdin="\n".join(LINES[300:]))
    assert Path("s.arpa").read_bytes() == written(spec, LINES)
    assert "b.txt" in cli("train", spec, "a.txt", "b.txt", "--out=s.arpa", status=2).err
    assert "input" in cli("train", spec, "split", "texts", "--out=texts/m.lm", status=2).err


@pytest.mark.parametrize("size", ["400", "lots", "-1G", "1e9G", ""])
def test_a_limit_that_is_no_size(cli, size):
    said = cli("train", "kn", write("t.txt", LINES), "--out=m.lm", f"--memory={size}", status=2).err
    assert "--memory" in said


def test_a_full_disk_gets_one_line(cramped, cli, monkeypatch):
    class Full(tempfile.SpooledTemporaryFile):
        def write(self, data):
            if self.tell() > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(tempfile, "SpooledTemporaryFile", Full)
    monkeypatch.setenv("TMPDIR", "scratch")
    said = cli("train", "kn", write("t.txt", LINES), "--out=m.lm", "--memory=1M", status=2).err
    assert "No space left" in said and "TMPDIR" in said
    assert not list(Path("scratch").iterdir()) and not Path("m.lm").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="looks at a process's open files in /proc")
def test_a_killed_job_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path / "scratch"))
    with subprocess.Popen(command("train", "kn", "-", "--out=m.lm"), stdin=subprocess.PIPE) as job:
        job.stdin.write(b"a b c d\n" * 2_000_000)
        held = [str(link.resolve()) for link in Path(f"/proc/{job.pid}/fd").iterdir()]
        job.kill()
        job.stdin.raw.close()
    assert any(name.startswith(str(scratch)) for name in held) and not list(scratch.iterdir())


@pytest.fixture
def small_batches(monkeypatch):
    for module in ("documents", "batches"):
        monkeypatch.setattr(f"lmduel.corpora.{module}.CHUNK_CHARACTERS", 60)


def prose():
    return [line.capitalize().replace(" .", ".") for line in english()[:30]]


def wrapped():
    words = " ".join(prose()).split()
    return [" ".join(words[at : at + 7]) for at in range(0, len(words), 7)]


TEXTS = {
    "lines.txt": lambda: [*prose()[:9], "", " ", *prose()[9:], ""],
    "no gaps.txt": lambda: ["", *wrapped(), "", ""],
    "late gap.txt": lambda: [*wrapped(), "\ufeff ", "The end"],
    "gaps.txt": lambda: [line + "\n" * (at % 9 == 0) for at, line in enumerate(wrapped())],
    "table.jsonl": lambda: [json.dumps({"text": text}) for text in ["", *prose(), "a\n\nb"]],
    "table.csv": lambda: ["id,text", *(f'1,"{line}\n{line}"' for line in prose())],
    "table.tsv": lambda: [
        "id\ttext",
        '0\t"Yes ""or"" no"',
        *(f"1\t{x}" for x in prose()),
        '2\t"So',
    ],
}


def content(batches):
    return [
        (document, line, sentence)
        for one in batches
        for document, line, sentence in zip(one.documents, one.lines, one.sentences(), strict=True)
    ]


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    "options",
    [{}, {"tokenizer": "words"}, {"tokenizer": "chars", "lowercase": True}, {"verbatim": True}],
)
def test_batches_hold_what_the_whole_does(name, options, request):
    path, tokenizer = write(name, TEXTS[name]()), TextOptions(**options).make_tokenizer()
    whole: Tokens = tokenizer.read(path)
    request.getfixturevalue("small_batches")
    batches = list(tokenizer.read_batches(path, "utf-8", None))
    assert len(batches) > 1 and content(batches) == content([whole])


@pytest.mark.parametrize("how", [{}, {"lines_alone": True}, {"fragment": True}])
@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("kn:n=4", {"min_count": 2}),
        ("kn:n=4+class:c=9+skip", {"sentences": "none"}),
        ("jm+cache:n=2,span=2", {}),
        ("kn:tokens=bpe-280", {}),
    ],
)
def test_a_stream_scores_as_the_whole_does(spec, options, how, small_batches):
    model, path = lmduel.train(spec, LINES, **options), write("t.txt", [*sentences(40, 1), "zz b0"])
    whole, batches = model.score(path, **how), list(model.score_batches(path, **how))
    assert len(batches) > 3
    assert np.concatenate([one.log_probs for one in batches]) == pytest.approx(whole.log_probs)
    assert model.totals(path, **how) == pytest.approx(whole.totals())


@pytest.mark.parametrize("option", ["--lines", "--tokens", "--records"])
@pytest.mark.parametrize("source", ["texts", "books.jsonl"])
def test_listings_do_not_depend_on_batches(cli, option, source, request):
    write("books.jsonl", [json.dumps({"text": "\n".join(LINES[:30])})] * 2)
    lmduel.train("kn", LINES, "m.lm")
    write("texts/a.txt", ["", *LINES[:30]])
    write("texts/b.txt", LINES[:3])
    whole = cli("score", "m.lm", source, option).out
    request.getfixturevalue("small_batches")
    assert cli("score", "m.lm", source, option).out == whole


@pytest.mark.parametrize("records", [False, True])
def test_results_come_before_the_text_ends(records):
    read = 0

    def endless():
        nonlocal read
        while (read := read + 1) < 10**7:
            yield "b0 d0 f0 g0 k0"

    model = lmduel.train("kn", LINES)
    next(model.scored_records(endless()) if records else model.score_batches(endless()))
    assert read < 10**7


def test_a_column_is_for_the_tables_among_several_files():
    files = [write("a.txt", LINES[:9]), write("b.csv", ["body", *LINES[9:]])]
    assert written("kn", files, column="body") == written("kn", LINES)
