"""Rows that mix earlier rows form a graph, whose paths are far more than its rows."""

import cProfile
import pstats

import pytest
from support import write

import lmduel
from lmduel.harness.specs.spec import parse
from lmduel.harness.specs.suite import load_suite


def ladder(rows, first="kn"):
    """Each row mixes the two before it."""
    lines = ["[[row]]", "name = 'r0'", f"model = '{first}'"]
    lines += ["[[row]]", "name = 'r1'", "model = 'wb:n=2'"]
    for k in range(2, rows):
        lines += ["[[row]]", f"name = 'r{k}'", f"mix = ['r{k - 1}', 'r{k - 2}']"]
    return write(f"ladder-{rows}.toml", lines)


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("never_seen", [False, True])
def test_work_and_results_grow_with_the_rows(corpus, never_seen):
    def cost(rows):
        with cProfile.Profile() as profile:
            run = lmduel.run(corpus, suite=ladder(rows), cache=False, never_seen=never_seen)
        assert not run.failed
        return pstats.Stats(profile).total_calls, (run.folder / "results.json").stat().st_size

    cost(3)  # imports and compiles
    for few, many in zip(cost(12), cost(24), strict=True):
        assert many < 2.5 * few


def test_a_spec_is_asked_about_each_part_once():
    top = load_suite(ladder(200)).specs({})["r199"]
    assert len(top.walk()) == 200 and len(top.mixed()) == 2


def test_deep_rows_are_named_and_shallow_ones_written_out():
    specs = load_suite(ladder(24)).specs({})
    assert parse(str(specs["r3"])) == specs["r3"]
    assert str(specs["r23"]) == "[r22]+[r21]"
    assert (specs["r23"].kind, specs["r23"].is_seeded) == ("classical", False)
    other = load_suite(ladder(24, first="nplm")).specs({})["r23"]
    assert (other.kind, other.is_seeded) == ("mixture", True) and other != specs["r23"]
