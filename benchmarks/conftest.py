"""Each group holds one job, done by us and by its peers. The summary gives the ratios."""

import os
import random
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest
from turns import Worker, in_rounds, in_slices
from xopen import xopen

import lmduel.neural  # noqa: F401  (its setting for OpenMP must come before torch)

_timed = []


def pytest_addoption(parser):
    default = Path(os.environ.get("LMDUEL_DATA", "."), "english-10m.txt.xz")
    parser.addoption(
        "--text", type=Path, default=default, help="about 10M tokens, a sentence a line"
    )
    parser.addoption("--billion", action="store_true", help="also train on a billion tokens")


@pytest.fixture(scope="session")
def lines(request):
    """The large text, shuffled."""
    if not (path := request.config.getoption("--text")).exists():
        pytest.skip("needs a large text: --text FILE")
    with xopen(path, encoding="utf-8") as file:
        found = file.readlines()
    random.Random(0).shuffle(found)
    return found


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    os.environ["LMDUEL_CACHE"] = str(folder / "cache")
    return folder


@pytest.fixture
def worker():
    """Starts processes, which end with the test."""
    with ExitStack() as stack:
        yield lambda is_stock: stack.enter_context(Worker(is_stock))


@pytest.fixture
def one_thread(monkeypatch):
    """For a job whose peer has only one."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def timed(benchmark):
    """Name the job and who does it. With `tokens`, the ratio is of tokens per second."""

    def name(job, who, tokens=None):
        benchmark.group = job
        benchmark.extra_info |= {"who": who, "tokens": tokens}
        _timed.append(benchmark)
        return benchmark

    return name


@pytest.fixture
def duel(timed):
    """Time all sides of a job in turns. It gives what is printed of each, to add notes to."""

    def run(job, sides, tokens=None, rounds=None):
        """Without `rounds`, each side is a worker's one long call, and the seconds of its turn."""
        benchmark = timed(job, "all sides")
        seconds = benchmark.pedantic(
            lambda: in_rounds(sides, rounds) if rounds else in_slices(sides)
        )
        found = {who: {"who": who, "tokens": tokens, "seconds": seconds[who]} for who in sides}
        benchmark.extra_info["sides"] = found
        return found

    return run


def pytest_terminal_summary(terminalreporter):
    jobs = defaultdict(list)
    for one in _timed:
        if sides := one.extra_info.get("sides"):
            jobs[one.group] += [(facts["seconds"], facts) for facts in sides.values()]
        elif one.stats:
            jobs[one.group].append((one.stats.stats.min, one.extra_info))
    terminalreporter.section("speed, as a ratio to the fastest peer")
    for job, entries in jobs.items():
        terminalreporter.line(job)
        costs = [seconds / (facts["tokens"] or 1) for seconds, facts in entries]
        ours = [facts["who"].startswith("lmduel") for _, facts in entries]
        peer = min(
            (cost for cost, is_ours in zip(costs, ours, strict=True) if not is_ours), default=0
        )
        for (seconds, facts), cost in zip(entries, costs, strict=True):
            cells = [f"  {facts['who']:<38}{seconds:9.3f} s"]
            cells += [f"{1 / cost:12,.0f} tokens/s"] * bool(facts["tokens"])
            cells += [f"{facts.get('peak_mb', 0):7,.0f} MB"] * ("peak_mb" in facts)
            cells += [f"{peer / cost:7.2f}x"] * bool(peer and not facts.get("fell_short"))
            terminalreporter.line(" ".join([*cells, facts.get("note", "")]).rstrip())
