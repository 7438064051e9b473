"""Each group holds one job, done by us and by its peers. The summary gives the ratios."""

import os
import random
from collections import defaultdict
from pathlib import Path

import pytest
from contenders import StockProcess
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


@pytest.fixture(scope="session")
def stock_process():
    yield (stock := StockProcess())
    stock.process.shutdown()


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


def pytest_terminal_summary(terminalreporter):
    jobs = defaultdict(list)
    for one in _timed:
        if one.stats:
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
            cells = [f"  {facts['who']:<38}{seconds:8.2f} s"]
            cells += [f"{1 / cost:12,.0f} tokens/s"] * bool(facts["tokens"])
            cells += [f"{facts.get('peak_mb', 0):7,.0f} MB"] * ("peak_mb" in facts)
            cells += [f"{peer / cost:7.2f}x"] * bool(peer and not facts.get("fell_short"))
            terminalreporter.line(" ".join([*cells, facts.get("note", "")]).rstrip())
