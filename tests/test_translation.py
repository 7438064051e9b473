"""Translation, as its users meet it."""

import gzip
import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import require_data, require_module, sentences, write
from task_data import (
    TINY_PHRASE,
    TINY_SEQ2SEQ,
    fitted_arrays,
    metrics,
    read_lines,
    translated,
    write_parallel,
)

import lmduel
from lmduel._util import progress
from lmduel.corpora.tokenizer import Tokenizer

pytestmark = pytest.mark.usefixtures("no_plots")

ATTENTION = f"{TINY_SEQ2SEQ},attention=yes"
EVERY_KIND = [
    "word-by-word",
    TINY_PHRASE,
    f"{TINY_SEQ2SEQ},reverse=no",
    TINY_SEQ2SEQ,
    f"{ATTENTION},ensemble=2",
    f"{TINY_PHRASE}+{TINY_SEQ2SEQ}+{ATTENTION},ensemble=2",
]
COMMAND = "run", "pairs", "--pair", "en-fr", "--model", "word-by-word"


@pytest.fixture(autouse=True)
def sacrebleu():
    write_parallel()
    return require_module("sacrebleu")


def run(*models, **options):
    return lmduel.run("pairs", pair="en-fr", models=models or ["word-by-word"], **options)


def change(path, number, line):
    lines = read_lines(path)
    lines[number] = line
    write(path, lines)


def test_every_kind_of_system_is_scored_as_sacrebleu_scores_its_export(cli, sacrebleu):
    done, references = run(*EVERY_KIND, out="r"), [read_lines("pairs/test.fr")]
    table = done.table.set_index("name")
    assert list(table.kind) == ["classical"] * 2 + ["neural"] * 3 + ["mixture"]
    for name in EVERY_KIND:
        cli("export", "r", name, "--out", "saved")
        ours = cli("translate", "saved", "pairs/test.en").out.splitlines()
        assert table.test_bleu[name] == pytest.approx(sacrebleu.corpus_bleu(ours, references).score)
        assert table.test_chrf[name] == pytest.approx(sacrebleu.corpus_chrf(ours, references).score)
        assert len(lmduel.load_translator("saved").translate(["", "zebra", "<s> a\nb </s>"])) == 3
    assert table.test_bleu[TINY_PHRASE] > table.test_bleu["word-by-word"] > 10  # it reorders
    report = Path("r/report.md").read_text("utf-8")
    for part in ("tok:13a", "chrF2", "(reverse=yes)", "(reverse=no)", "source's length", "n-gram"):
        assert part in report
    assert lmduel.report("r").table.equals(done.table)


def test_the_test_split_changes_no_fitted_system():
    before = run(*EVERY_KIND[1::4], cache=False)
    write("pairs/test.fr", ["quite another text"] * 30)
    write("pairs/test.en", sentences(30, seed=9))
    after = run(*EVERY_KIND[1::4], cache=False)
    assert fitted_arrays(after) == fitted_arrays(before)
    assert list(after.table.valid_bleu) == list(before.table.valid_bleu)
    assert after.table.test_bleu.max() == 0 < before.table.test_bleu.min()


def test_new_references_neither_fit_nor_translate_again(monkeypatch):
    before = run()
    change("pairs/test.fr", 0, "something else")
    for name in ("fit", "translate"):
        monkeypatch.setattr(f"lmduel.tasks.translation.word_by_word.WordByWord.{name}", None)
    assert run().table.test_bleu[0] < before.table.test_bleu[0]


def test_a_network_learns_a_small_language_and_carries_rare_words_over():
    lines = sentences(900, words=18)
    lines[::6] = [
        f"rare{'abcdefghijklm'[n % 13]}{'nopqrstuvwxyz'[n // 13]} {line}"
        for n, line in enumerate(lines[::6])
    ]
    for split, some in {"train": lines[:840], "valid": lines[840:870], "test": lines[870:]}.items():
        write(f"pairs/{split}.en", some)
        write(f"pairs/{split}.fr", [f"{line} ." for line in some])
    spec = "seq2seq:attention=yes,m=32,h=48,epochs=12,batch=256,rate=0.02,dropout=0"
    done = run(spec, tokenizer="whitespace")
    assert done.table.test_bleu[0] > 80
    assert lmduel.export(done, spec).translate([f"Zoë {lines[1]}"])[0].startswith("Zoë ")


def test_a_killed_training_resumes_to_the_same_weights(monkeypatch):
    unbroken, steps = run(TINY_SEQ2SEQ, cache=False), []
    monkeypatch.setattr("lmduel.neural.checkpoint.Checkpoint.is_due", lambda self: True)

    def stop_once(step, fraction):
        steps.append(step)
        if step.endswith("epoch 2") and steps.count(step) == 1:
            raise KeyboardInterrupt

    with progress.listening(stop_once), pytest.raises(KeyboardInterrupt):
        run(TINY_SEQ2SEQ)
    resumed = run(TINY_SEQ2SEQ)
    assert resumed.results.rows[0].details["earlier_seconds"]
    assert fitted_arrays(resumed) == fitted_arrays(unbroken)


def test_the_gate_and_the_history_catch_a_drop_in_bleu(cli, monkeypatch):
    cli(*COMMAND, "--out", "before")
    cli("baseline", "before", "--out", "baseline.json")
    cli("run", "--suite", "baseline.json", "--out", "again", "--no-cache")
    assert "The BLEU check passed" in cli("check", "again", "--against", "baseline.json").out
    from lmduel.tasks.translation.word_by_word import WordByWord

    def forgetful(self, *given, fit=WordByWord.fit):
        fit(self, *given)
        self.lexicon[2] = 0

    monkeypatch.setattr(WordByWord, "fit", forgetful)
    cli(*COMMAND, "--out", "after", "--no-cache")
    assert "REGRESSED" in cli("check", "after", "--against", "baseline.json", status=1).out
    assert "improved" in cli("check", "before", "--against", "after").out
    lmduel.add_to_history(lmduel.run("pairs/train.en", models=["kn"], out="lm"), commit="one")
    for commit, folder in {"one": "before", "two": "again", "three": "after"}.items():
        cli("history", "add", folder, "--commit", commit)
    assert list(lmduel.history().moves.commit) == ["three"]
    shown = cli("history", "show", "--plot", "history.svg").out
    assert "at three: BLEU" in shown and "Test perplexity" in shown
    assert "translation" in cli("check", "lm", "--against", "before", status=2).err


def test_the_gate_compares_no_other_references_and_passes_no_leak(cli):
    cli(*COMMAND, "--out", "before")
    for language in ("en", "fr"):
        write(
            f"pairs/train.{language}",
            [line for s in ("train", "test") for line in read_lines(f"pairs/{s}.{language}")],
        )
    assert (
        "100% of the test text is also in the training text" in cli(*COMMAND, "--out", "leaky").out
    )
    assert "LEAKED" in cli("check", "leaky", "--against", "before", status=1).out
    assert "has changed" in cli("run", "--suite", "before", status=2).err
    change("pairs/test.fr", 0, "something else")
    cli(*COMMAND, "--out", "other")
    assert "cannot be compared" in cli("check", "other", "--against", "before", status=2).err


def test_a_baseline_learns_the_spread_over_seeds():
    first = run(TINY_SEQ2SEQ, "word-by-word")
    network, words = lmduel.baseline(first, "baseline.json", seeds=2).rows
    assert network.seeds[0].metrics == first.results.rows[0].metrics != network.seeds[1].metrics
    assert network.spread > 0 == words.spread and len(words.seeds) == 1


def test_a_sweep_chooses_on_validation_and_workers_give_the_same():
    write(
        "s.toml",
        ["[[row]]", f'model = "{TINY_PHRASE}"', "sweep = { length = [1, 3], distortion = [0] }"],
    )
    done = lmduel.run("pairs", suite="s.toml", pair="en-fr", jobs=2, cache=False)
    (swept,), settings = done.results.rows, done.sweeps
    assert list(settings.chosen) == [False, True] and settings.valid_bleu.idxmax() == 1
    assert lmduel.export(done, settings.name[0]).system.settings.length == 1
    assert "length=3" in swept.spec
    assert swept.metrics == run(f"{TINY_PHRASE},distortion=0").results.rows[0].metrics


SAVED = {
    "a BOM and CRLF": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "blank last lines": lambda text: (text + "\n \n").encode(),
    "odd spaces": lambda text: (
        text.replace(" b", "\t\u00a0b").replace(" d", "\u2028d").replace(" f", " \rf", 3).encode()
    ),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("language", ["en", "fr"])
def test_files_as_people_save_them_give_the_clean_result(how, language):
    for path in Path("pairs").iterdir():
        path.write_text(path.read_text().replace("g", "é").replace("G", "É"), "utf-8")
    clean = run()
    for path in list(Path("pairs").glob(f"*.{language}")):
        content = SAVED[how](path.read_text("utf-8"))
        path.unlink()
        Path(f"{path}.gz" if how == "gzip" else path).write_bytes(content)
    assert run().results.request == clean.results.request


@pytest.mark.parametrize("language", ["en", "fr"])
def test_an_empty_line_on_one_side_shifts_nothing(language, sacrebleu):
    clean = run(TINY_PHRASE)
    for one in ("en", "fr"):
        lines = read_lines(f"pairs/train.{one}")
        write(f"pairs/train.{one}", [*lines[:9], "" if one == language else lines[0], *lines[9:]])
    done = run(TINY_PHRASE)
    assert metrics(done) == metrics(clean) and "with an empty side: 1 of 301" in str(done)
    for split in ("valid", "test"):
        change(f"pairs/{split}.{language}", 3, "")
    done = run(TINY_PHRASE, f"{TINY_PHRASE}+{TINY_SEQ2SEQ}")
    ours = lmduel.export(done, TINY_PHRASE).translate("pairs/test.en")
    expected = sacrebleu.corpus_bleu(ours, [read_lines("pairs/test.fr")]).score
    assert done.table.test_bleu[0] == pytest.approx(expected) and expected > 70 and not done.failed


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (
            lambda: write("pairs/train.fr", ["a"] * 299),
            "train.en has 300 lines but pairs/train.fr has 299",
        ),
        (
            lambda: write("pairs/test.en", ["a"] * 41),
            "test.en has 41 lines but pairs/test.fr has 40",
        ),
        (lambda: write("pairs/valid.fr", [""] * 40), "no line with text on both sides"),
        (lambda: [write(f"pairs/train.{one}", []) for one in ("en", "fr")], "no line with text"),
        (lambda: Path("pairs/valid.fr").unlink(), "0 valid files"),
        (lambda: Path("pairs/train.fr").unlink(), "no training text in two languages"),
        (lambda: shutil.rmtree("pairs"), "neither multi30k nor a folder"),
        (lambda: change("pairs/test.en", 6, "a " * 1001), "test.en, line 7 has 1,001 tokens"),
        (lambda: Path("pairs/test.fr").write_bytes("é\n".encode("cp1252") * 40), "--encoding"),
    ],
)
def test_unusable_files_get_one_line(cli, spoil, said):
    spoil()
    assert said in cli(*COMMAND, status=2).err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("pairs --pair en-xx", "no language 'xx', only en, fr"),
        ("pairs --pair qq-fr", "no language 'qq'"),
        ("--pair en-de", "multi30k has no language 'de'"),
        ("pairs --pair enfr", "such as en-fr"),
        ("pairs --pair en-en", "two different"),
        ("pairs --suite translation", "--pair en-fr"),
        ("pairs --pair en-fr --model kn", "--pair is for translation"),
        ("pairs --pair en-fr --model kn --model phrase", "share one task"),
        ("pairs --pair en-fr --model kn+phrase", "share one task"),
        ("pairs --pair en-fr --model phrase+word-by-word", "one phrase and networks"),
        ("pairs --pair en-fr --model 0.5*phrase+0.5*seq2seq", "tuned on validation"),
        ("pairs --pair en-fr --model seq2seq+seq2seq:min_count=3", "one min_count"),
        ("pairs --pair en-fr --model seq2seq+seq2seq:h=8@bins", "for language models"),
        ("pairs --pair en-fr --model phrase:tokens=chars", "tokens is a key of language models"),
        ("pairs --pair en-fr --model seq2seq:attention=yes,h=30", "multiple of"),
        ("pairs --pair en-fr --model seq2seq:h=60000,layers=16", "lower m, h"),
        ("pairs --pair en-fr --lines-alone", "--lines-alone does not apply"),
        ("pairs --pair en-fr --min-count 3", "--min-count does not apply"),
        ("pairs --pair en-fr --tokenizer chars", "words, or whitespace"),
    ],
)
def test_impossible_requests_get_one_line(cli, arguments, said):
    assert said in cli("run", *arguments.split(), status=2).err


def test_systems_and_language_models_are_not_taken_for_each_other(cli):
    lmduel.export(run(out="r"), "word-by-word", "saved")
    lmduel.train("kn", "pairs/train.en", "m.lm")
    assert "is an lmduel translator file" in cli("score", "saved", "pairs/test.en", status=2).err
    assert "not a classifier" in cli("classify", "saved", "pairs/test.en", status=2).err
    assert "not a translator" in cli("translate", "m.lm", "pairs/test.en", status=2).err
    assert "lmduel run" in cli("train", "phrase", "pairs/train.en", "--out", "x.lm", status=2).err
    assert "ARPA holds" in cli("export", "r", "word-by-word", "--out", "x.arpa", status=2).err
    assert "--suite translation" in cli("run", "multi30k", "--model", "kn", status=2).err
    assert "exists" in cli("export", "r", "word-by-word", "--out", "pairs/test.fr", status=2).err


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr("lmduel.harness.specs.registry.find_spec", lambda name: None)
    assert "pip install sacrebleu" in cli("run", "--suite", "translation", status=2).err


def test_a_users_language_model_keeps_a_name_that_a_system_has(monkeypatch):
    from lmduel.baselines.kneser_ney import KneserNey

    monkeypatch.setattr("lmduel.harness.specs.registry._registered", {})
    lmduel.register("phrase", KneserNey)
    assert lmduel.run("pairs/train.en", models=["phrase"]).table.test_ppl[0] > 1


@pytest.mark.parametrize(
    ("pair", "one", "other", "scorer"),
    [
        ("en-pt-br", "({} said: «{}»!)", "({} disse: “{}”!)", "tok:13a"),
        ("en-cn", "{} said {}.", "{}说了话{}。", "tok:zh"),
        ("en-jpn", "{} said {}.", "{}と{}だ。", "tok:char"),
        ("src-tgt", "=1+1 {} <b>|{}", "=1+1 {} <b>|{}", "tok:13a"),
    ],
)
def test_raw_text_comes_out_as_it_is_written(cli, pair, one, other, scorer):
    names = ["Ana", "Bo", "Cy", "Di", "Ed", "Flo"]
    twos = [(a, b) for a in names for b in names if a != b]
    for split, some in {"train": twos[4:], "dev": twos[:2], "test": twos[2:4]}.items():
        for language, form in zip(pair.split("-", 1), (one, other), strict=True):
            write(f"raw/{split}.{language}", [form.format(*two) for two in some])
    assert scorer in cli("run", "raw", "--pair", pair, "--model", TINY_PHRASE, "--out", "r").out
    cli("export", "r", TINY_PHRASE, "--out", "saved")
    write("new.jsonl", [json.dumps({"text": one.format("Ana", "Bo")})])
    expected = other.format("Ana", "Bo") + "\n"
    assert cli("translate", "saved", "new.jsonl").out == expected
    assert cli("translate", "saved", stdin=f"\n{one.format('Ana', 'Bo')}").out == f"\n{expected}"
    assert cli("translate", "saved", stdin="").out == ""


def test_multi30k_has_its_published_sizes_and_is_scored_as_tokenised():
    require_data("multi30k")
    from lmduel.tasks.translation.parallel_text import ParallelText

    facts = ParallelText("multi30k", True, {}).facts
    assert facts.sizes == {"train": 29_000, "valid": 1014, "test": 1000}
    assert "tok:none" in facts.scorers[0]


def test_a_paired_interval_agrees_with_sacrebleus_bootstrap(sacrebleu):
    from lmduel.evaluation import Estimate
    from lmduel.tasks.translation.metrics import Scorer

    sources = sentences(600, words=48)
    references, rng = list(map(translated, sources)), np.random.RandomState(0)
    one = [line.upper() for line in sources]
    other = [
        right if rng.rand() < 0.1 else line for line, right in zip(one, references, strict=True)
    ]
    scorer = Scorer(Tokenizer(), references)
    counts = [scorer.counts(lines, references) for lines in (one, other)]
    ours = list(map(scorer.bleu, counts))
    theirs = sacrebleu.BLEU().corpus_score(one, [references], n_bootstrap=500)
    assert ours[0].margin == pytest.approx(theirs._ci, rel=0.35)
    draws = rng.randint(600, size=(500, 600))
    gains = [
        scorer.bleu(counts[1][at].sum(0)[None]).value
        - scorer.bleu(counts[0][at].sum(0)[None]).value
        for at in draws
    ]
    assert Estimate.weighted_sum(ours, [-1, 1]).margin == pytest.approx(
        1.96 * np.std(gains), rel=0.35
    )


def test_a_setting_that_fails_in_a_sweep_is_named():
    write("s.toml", ["[[row]]", f'model = "{TINY_SEQ2SEQ}"', "sweep = { rate = [1000, 0.01] }"])
    done = lmduel.run("pairs", suite="s.toml", pair="en-fr")
    assert not done.failed and "rate=1000 failed: training diverged" in str(done)


def test_the_signature_tells_how_to_get_a_lowercased_figure(sacrebleu):
    done = run(lowercase=True)
    ours, theirs = (
        lmduel.export(done, "word-by-word").translate("pairs/test.en"),
        read_lines("pairs/test.fr"),
    )
    assert all("case:lc" in signature for signature in done.results.corpus.scorers)
    assert done.table.test_bleu[0] == pytest.approx(
        sacrebleu.corpus_bleu(ours, [theirs], lowercase=True).score
    )
