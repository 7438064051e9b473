"""Files that earlier releases wrote. They are never made again; a new format adds a folder."""

import shutil
from pathlib import Path

import pytest
from support import require_module
from task_data import read_lines, write_domains, write_parallel

import lmduel
from lmduel.evaluation import perplexity

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name, autouse=True)
def _stored(request, tmp_path, no_plots):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def test_models_and_their_parts_score_as_they_did():
    paths = list(Path().glob("*.lm"))
    assert Path("every-family.lm") in paths
    for path in paths:
        expected = [float(line) for line in path.with_suffix(".scores").read_text("utf-8").split()]
        model = lmduel.load(path).model
        found = [
            lmduel.LanguageModel(one).score("text.txt").log10_prob for one in (model, *model.parts)
        ]
        assert found == pytest.approx(expected, rel=1e-5)


def test_a_run_renders_exports_and_repeats():
    run = lmduel.report("run")
    assert list(run.table.name) == ["kn:n=2", "kn:n=2+cache"]
    corpus, model = lmduel.load_corpus("text.txt"), lmduel.export(run, "kn:n=2+cache").model
    assert perplexity(model.log_probs(corpus.test)) == pytest.approx(run.table.test_ppl[1])
    assert lmduel.check(lmduel.run(suite="baseline.json"), "baseline.json")


def test_a_run_with_test_scores_and_compressed_models_opens_whole():
    if not Path("compared").exists():
        pytest.skip("this version kept no scores of words")
    run = lmduel.load_run("compared")
    (stored,), words = run.results.comparisons, run.surprisals("text.txt")
    found = run.compare(stored.contender, stored.baseline)
    assert found.interval == pytest.approx(stored.interval)
    for row in run.results.rows:
        size = run.results.corpus.bytes["test"]
        assert words[row.name].sum() / size == pytest.approx(row.test_bpb)
        assert lmduel.export(run, row.name).score("text.txt").log10_prob == pytest.approx(
            float(Path(f"compared/{row.tokens}.expected").read_text("utf-8"))
        )


def test_a_history_goes_on():
    assert lmduel.add_to_history("run", commit="second") == 2
    assert list(lmduel.history().table.commit) == ["first", "first", "second", "second"]


def test_saved_systems_and_their_runs_work_as_they_did(monkeypatch):
    if not Path("tasks").exists():
        pytest.skip("this version had no tasks")
    require_module("sklearn")
    monkeypatch.chdir("tasks")
    translated = lmduel.load_translator("translator").translate("sources.txt")
    assert translated == read_lines("translations.txt")
    margins = lmduel.load_classifier("classifier").classify("reviews.txt").margin
    assert list(margins) == pytest.approx(list(map(float, read_lines("margins.txt"))), rel=1e-4)
    write_parallel()
    write_domains()
    for baseline in ("translation.json", "sentiment.json"):
        assert lmduel.report(baseline).results.finished
        assert lmduel.check(run := lmduel.run(suite=baseline), baseline)
        assert lmduel.add_to_history(run, commit="second") == 1
    assert lmduel.history().moves.empty and len(lmduel.history().table) == 4
