"""A job that cannot fit goes through disk, or is refused with its estimate and never starts."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

import lmduel
from lmduel._util import memory

pytestmark = pytest.mark.usefixtures("no_plots")

# A real cap, set once the libraries are loaded and the kernels compiled.
CAPPED = """
import resource, sys, psutil, lmduel, lmduel.cli
lmduel.run("small.txt", models=["kn:prune=1e-6"], tokenizer="chars", out="warm", overwrite=True)
lmduel.train("kn:n=2", "big.txt", max_vocab=9).score(["0 1"] * 20_000)
room = psutil.Process().memory_info().vms + int(sys.argv.pop(1)) * 10**6
resource.setrlimit(resource.RLIMIT_AS, (room, room))
lmduel.cli.main()
"""


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """Three million tokens, in which nearly every trigram is new."""
    folder = tmp_path_factory.mktemp("memory")
    lines = [
        " ".join(map(str, line))
        for line in np.random.RandomState(0).randint(9999, size=(30_000, 100))
    ]
    write(folder / "small.txt", lines[:20])
    write(folder / "big.txt", lines)
    write(folder / "big.json", [json.dumps([{"text": line} for line in lines])])
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on address space")
@pytest.mark.parametrize(
    ("megabytes", "arguments", "job"),
    [
        (150, "train jm:n=1 big.txt --tokenizer chars --out m.lm", "reading big.txt"),
        (100, "train kn:n=1 big.json --out m.lm", "reading big.json"),
        (180, "train kn:n=1,tokens=bytes big.txt --out m.lm", "cutting the text into bytes"),
        (400, "train jm:n=4 big.txt --out m.lm", "n=4 on"),
        (200, "run big.txt --model kn:n=1", "the trigram that every run counts"),
    ],
)
def test_a_job_beyond_a_real_cap_is_refused(texts, megabytes, arguments, job):
    line = [sys.executable, "-c", CAPPED, str(megabytes), *arguments.split()]
    done = subprocess.run(line, cwd=texts, capture_output=True, text=True)
    assert done.returncode == 2
    assert re.search(rf"lmduel: {job}.* needs about \d+ MB of memory and \d+ MB is", done.stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of a process's peak")
def test_a_limit_is_kept_and_changes_no_byte(texts, tmp_path):
    script = (
        "import sys, re, pathlib, lmduel;"
        "lmduel.train('kn:n=5', 'big.txt', sys.argv[1], memory=sys.argv[2] or None);"
        r"print(re.search(r'VmHWM:\s*(\d+)', pathlib.Path('/proc/self/status').read_text())[1])"
    )

    def peak(name, limit):
        line = [sys.executable, "-c", script, tmp_path / name, limit]
        return 1024 * int(subprocess.run(line, cwd=texts, capture_output=True, check=True).stdout)

    lmduel.train("kn:n=5", texts / "small.txt", "warm.lm", memory="1M")  # compiling takes memory
    assert peak("limited.lm", "250M") < 1.2 * 250e6 < peak("free.lm", "")
    assert Path("limited.lm").read_bytes() == Path("free.lm").read_bytes()


@pytest.fixture
def cgroup(monkeypatch):
    """Sets a cap on the group above this process's, so much over what it uses."""

    def cap(room, membership="0::/jobs/ours", file="jobs/memory.max"):
        used = memory.psutil.Process().memory_info().rss
        write(f"groups/{file}", [used + int(room)])
        monkeypatch.setattr(memory, "_MEMBERSHIPS", write("membership", ["3:cpu:/", membership]))
        monkeypatch.setattr(memory, "_CGROUPS", Path("groups"))

    return cap


@pytest.mark.parametrize(
    "layout", [(), ("4:memory:/jobs/ours", "memory/jobs/ours/memory.limit_in_bytes")]
)
def test_the_cap_of_a_nested_group_counts(cgroup, layout):
    cgroup(500e6, *layout)
    assert memory.available_bytes() == pytest.approx(500e6, abs=20e6)


def test_jobs_share_the_memory(cgroup, cli, texts):
    cgroup(1e9)
    arguments = ["run", texts / "big.txt", "--model=jm:n=3", "--model=jm:n=2"]
    assert "to each of 2 jobs; use fewer --jobs" in cli(*arguments, "--jobs=2", status=2).err
    assert not list(Path().rglob("*.row"))
    cli(*arguments)


@given(st.integers(0, 10**11), st.integers(1, 10**8))
def test_a_refusal_never_gives_two_equal_sizes(available, more):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(lmduel.InputError) as refusal:
        patch.setattr(memory, "available_bytes", lambda: available)
        memory.require_memory(available + more, "this", "stop")
    sizes = re.findall(r"([\d,.]+) ([MG])B", str(refusal.value))
    needed, there = (
        float(size.replace(",", "")) * {"M": 1, "G": 1000}[unit] for size, unit in sizes
    )
    assert needed > there
