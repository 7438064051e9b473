"""Which rows see beyond the sentence, and runs in which none does."""

from pathlib import Path

import numpy as np
import pytest
from support import figures, fitted, sentences, write

import lmduel
from lmduel import InputError
from lmduel.baselines.em import tune_weights
from lmduel.baselines.recency import Cache
from lmduel.evaluation import perplexity
from lmduel.mixtures.context import ContextMixture

pytestmark = pytest.mark.usefixtures("no_plots")


def lines_of(ids, vocabulary):
    return np.split(ids, vocabulary.sentence_starts(ids)[1:])


def alone(model, ids):
    return np.concatenate([model.log_probs(line) for line in lines_of(ids, model.vocabulary)])


def outside_scores(corpus):
    model = fitted("kn:n=2", corpus)
    for split in ("valid", "test"):
        ids = corpus.splits[split]
        pairs = zip(ids, model.log_probs(ids), strict=True)
        write(f"{split}.tsv", [f"{corpus.vocabulary.words[at]} {score}" for at, score in pairs])
    return "scores:valid=valid.tsv,test=test.tsv"


def test_the_table_shows_which_rows_see_beyond_the_sentence(corpus):
    outside = outside_scores(corpus)
    expected = {
        "kn": False,
        "cache": True,
        "kn+wb@bins": False,
        "kn+wb@context": True,
        "(kn+cache)+wb": True,
        outside: None,
        f"kn+{outside}": None,
        f"cache+{outside}": True,
        f"{outside},lines_alone=yes": False,
    }
    run = lmduel.run(corpus, models=list(expected))
    assert {row.name: row.sees_beyond_sentence for row in run.results.rows} == expected
    cells = {line.split()[0]: line.split() for line in reversed(str(run).splitlines()) if line}
    assert "no" in cells["kn"] and "yes" in cells["cache"] and "unknown" in cells[outside]
    for name in ("report.md", "report.html"):
        assert "beyond sentence" in (run.folder / name).read_text("utf-8")
    assert list(run.table.sees_beyond_sentence[:2]) == [False, True]
    assert "beyond sentence" in str(lmduel.run(corpus, models=["kn:tokens=chars", "cache"]))
    assert "beyond" not in str(lmduel.run(corpus, models=["kn", "kn+wb@bins"])).lower()


def test_a_stream_has_no_sentences_to_see_beyond_and_no_lines(cli, text_file):
    run = lmduel.run(text_file, models=["kn", "cache"], sentences="none")
    assert [row.sees_beyond_sentence for row in run.results.rows] == [None, None]
    refusal = cli("run", text_file, "--sentences", "none", "--lines-alone", status=2).err
    assert "one stream without lines" in refusal


def test_rows_score_as_their_models_do_line_by_line(corpus):
    network = "lstm:h=8,m=8,epochs=1"
    models = ["kn", "cache", "kn+cache", "kn+cache@context", "wb+cache:min_count=9@bins", network]
    running = lmduel.run(corpus, models=models)
    run = lmduel.run(corpus, models=models, lines_alone=True)
    for row, other in zip(run.results.rows, running.results.rows, strict=True):
        model = lmduel.export(run, row.name).model
        assert row.test_ppl == pytest.approx(perplexity(alone(model, corpus.test)), rel=1e-5)
        assert (row.test_ppl == other.test_ppl) == (row.name == "kn")
        assert row.audited and row.sees_beyond_sentence is False
        assert row.cached == ("+" not in row.name)
    parts = [alone(part, corpus.valid) for part in lmduel.export(run, "kn+cache").model.parts]
    weights = list(run.results.row("kn+cache").weights.values())
    assert weights == pytest.approx(tune_weights(np.exp(parts).T))
    assert "Each line is scored alone" in str(run) and "scored alone" not in str(running)
    assert figures(lmduel.run(corpus, models=models)) == figures(running)


def test_context_features_of_all_lines_at_once_are_those_of_each(corpus):
    model = fitted("kn+cache@context", corpus)
    each = [model.features(line, False) for line in lines_of(corpus.valid, corpus.vocabulary)]
    assert np.array_equal(model.features(corpus.valid, True), np.concatenate(each))


class RunsLinesTogether(Cache):
    def score_each_line(self, ids, starts):
        return self.log_probs(ids)


class ClaimsToForget(Cache):
    def forgets_at_sentence_end(self):
        return True


@pytest.mark.parametrize("kind", [RunsLinesTogether, ClaimsToForget])
def test_the_audit_fails_a_model_that_sees_earlier_lines(corpus, kind):
    lmduel.register("peeking", kind)
    assert not lmduel.run(corpus, models=["peeking"]).failed
    assert "the audit" in lmduel.run(corpus, models=["peeking"], lines_alone=True).table.error[0]


def test_the_audit_fails_weights_that_see_earlier_lines(corpus, monkeypatch):
    features = ContextMixture.features
    monkeypatch.setattr(ContextMixture, "features", lambda self, ids, _: features(self, ids, False))
    run = lmduel.run(corpus, models=["kn:n=1+cache:n=3@context"], lines_alone=True)
    assert "the audit" in run.table.error[0]


def test_accuracy_sees_one_line():
    # Each line is one word twice, as is the line before it in most cases.
    lines = [f"w{number // 10 % 10} " * 2 for number in range(1000)]
    running, run = (
        lmduel.run(lines, models=["cache:span=5,prior=0.1"], accuracy=True, lines_alone=on)
        for on in (False, True)
    )
    assert run.table.top1[0] == pytest.approx(1 / 3) and running.table.top1[0] > 0.5


def test_outside_scores_must_be_vouched_for(corpus):
    outside = outside_scores(corpus)
    with pytest.raises(InputError, match="lines_alone=yes"):
        lmduel.run(corpus, models=[f"kn+{outside}"], lines_alone=True)
    run = lmduel.run(corpus, models=["kn:n=2", f"{outside},lines_alone=yes"], lines_alone=True)
    assert run.table.test_ppl[1] == pytest.approx(run.table.test_ppl[0])


def test_a_repeat_keeps_it_and_nothing_compares_across_it(cli):
    write("t.txt", sentences(200))
    cli("run", "t.txt", "--model", "cache", "--out", "running")
    cli("run", "t.txt", "--model", "cache", "--lines-alone", "--out", "alone")
    assert "another run" in cli("run", "t.txt", "--model", "cache", "--out", "alone", status=2).err
    cli("baseline", "alone", "--out", "b.json")
    cli("run", "--suite", "b.json", "--out", "again", "--no-cache")
    assert figures(lmduel.report("again")) == figures(lmduel.report("alone"))
    cli("check", "again", "--against", "b.json")
    assert "only the baseline" in cli("check", "running", "--against", "b.json", status=2).err
    assert "only the run" in cli("check", "alone", "--against", "running", status=2).err
    for folder in ("running", "alone", "again"):
        lmduel.add_to_history(folder, commit=folder)
    assert lmduel.history().moves.empty and "cache (lines alone)" in str(lmduel.history())


def test_published_figures_are_not_of_lines_alone(text_file):
    suite = write("s.toml", ["[[row]]", 'model = "kn"', "published = {test = 987.6}"])
    for on in (False, True):
        run = lmduel.run(text_file, suite=suite, lines_alone=on)
        assert ("987.6" in Path(run.folder, "report.md").read_text("utf-8")) != on
