"""Unknown words and vocabularies: nonsense is never cheap, and no model gains by knowing less."""

import math
import re
import string
from pathlib import Path

import numpy as np
import pytest
from support import english, first_words, require_gpt2, require_module, sentences, write

import lmduel

pytestmark = pytest.mark.usefixtures("no_plots")
NONSENSE = "blorp zint quaxle frobnitz wug snerd plaff"
NGRAMS = ["kn:n=5", "katz", "wb", "abs", "jm", "kn+katz"]
OTHERS = ["class:c=50", "kn+cache", "nplm:epochs=2,batch=256", "lstm:m=32,h=32,epochs=2,batch=256"]


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    text = write(folder / "s.txt", first_words(english(), 60_000))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lmduel.reports.folder.run_plots", lambda results: {})
        return lmduel.run(text, models=NGRAMS + OTHERS, out=folder / "run", cache=False)


@pytest.fixture(scope="module")
def pairs():
    """Sentences that the run never saw, each with the same after one wrong or surplus key."""
    rng, found = np.random.RandomState(0), []
    for line in english()[-300:]:
        at = rng.choice([letter.start() for letter in re.finditer("[a-z]", line)] or [0])
        other = rng.choice(list(string.ascii_lowercase.replace(line[at], "")))
        found.append((line, line[:at] + rng.choice([other, line[at] + other]) + line[at + 1 :]))
    return found


def assert_prefers_english(score, pairs):
    real, nonsense = score(["we must work together for peace .", NONSENSE])
    assert real > nonsense
    clean, typed = (np.array(score(list(side))) for side in zip(*pairs, strict=True))
    assert np.mean(typed > clean + 1e-4) <= 0.02


def rescorer(model):
    def score(lines):
        return list(model.rescore([f"{k}\t0\t{line}" for k, line in enumerate(lines)]).log10_prob)

    return score


@pytest.mark.parametrize("row", NGRAMS + OTHERS)
def test_a_typo_seldom_wins_in_rescoring(small_run, pairs, row):
    lmduel.export(small_run, row, "m.lm")
    assert_prefers_english(rescorer(lmduel.load("m.lm")), pairs)


@pytest.mark.parametrize("row", NGRAMS)
def test_a_typo_seldom_wins_in_a_decoder(small_run, pairs, row):
    lmduel.export(small_run, row, "m.arpa")
    theirs, ours = require_module("kenlm").Model("m.arpa"), rescorer(lmduel.load("m.arpa"))
    assert_prefers_english(lambda lines: list(map(theirs.score, lines)), pairs)
    assert ours([NONSENSE]) == pytest.approx([theirs.score(NONSENSE)], abs=1e-3)


@pytest.mark.parametrize("name", ["m.lm", "m.arpa"])
@pytest.mark.parametrize("spec", ["katz", "kn", "kn+katz"])
def test_a_model_of_every_word_does_not_prefer_nonsense_either(spec, name):
    lmduel.train(spec, english()[:1000], name)
    found = lmduel.load(name).score(["we must work together for peace .", NONSENSE]).by_line()
    assert found.log10_prob[0] > found.log10_prob[1] and found.perplexity[0] < found.perplexity[1]


@pytest.mark.parametrize("name", ["m.lm", "m.arpa"])
def test_an_unseen_word_is_more_surprising_than_a_seen_one_and_is_not_predicted(small_run, name):
    live = lmduel.export(small_run, "kn:n=5", name)
    model, probe = lmduel.load(name), ["zyzzyva", "washington"]
    unseen, _, seen, _ = model.score(probe).by_token().log10_prob
    assert unseen < seen and model.score(probe).oov == 1
    assert model.score(probe).log_probs == pytest.approx(live.score(probe).log_probs, abs=1e-4)
    assert "<unk>" not in model.next_words("the", top=500)


def test_the_classical_perplexity_still_takes_unk_as_a_word(small_run):
    test = lmduel.load_corpus(small_run.results.corpus.name).texts["test"].lines()
    score = lmduel.export(small_run, "kn:n=5").score(test)
    assert score.perplexity == pytest.approx(small_run.table.test_ppl[0])
    closed = -score.tokens * math.log10(score.perplexity)
    assert score.log10_prob == pytest.approx(closed - 7 * score.oov)


def test_a_written_unk_is_a_word_but_other_unknown_words_are_charged():
    lines = [line.replace("b0", "<unk>") for line in sentences(300)]
    model = lmduel.train("kn", lines, "m.arpa")
    written, _, other, _ = model.score(["<unk>", "zz"]).by_token().log10_prob
    assert other == pytest.approx(written - 7) and "wrote <unk> as a word" in model.notes[-1]
    theirs = lmduel.load("m.arpa")
    assert theirs.score(["<unk>"]).by_token().log10_prob[0] == pytest.approx(written, abs=1e-5)
    assert list(theirs.rescore(["zz zz", lines[0]]).text) == [lines[0], "zz zz"]


def words_of(lines):
    return {word for line in lines for word in line.split()}


@pytest.fixture
def adaptation():
    """A general text, and a small one from a domain that has words of its own."""
    general = write("general.txt", english()[300:]).read_text("utf-8").splitlines()
    domain = [re.sub(r"\b(\w+)ion\b", r"\1ung", line) for line in english()[:300]]
    for split, lines in {
        "train": domain[:100],
        "valid": domain[100:200],
        "test": domain[200:],
    }.items():
        write(f"small/{split}.txt", lines)
    lmduel.train("kn", "general.txt", "general.arpa")
    return words_of(general) | words_of(domain[:100])


@pytest.mark.parametrize("general", ["arpa:path=general.arpa", "kn:train=general.txt"])
def test_adaptation_ranks_fairly_and_exports_every_word(adaptation, general):
    pooled, mixture = "kn:train=general.txt,pool=yes", f"{general}+kn"
    run = lmduel.run("small", models=["kn", general, pooled, mixture])
    bits = run.table.set_index("name").test_bpb
    assert run.table.test_ppl[0] < run.table.test_ppl[1] and run.table.audited.all()
    assert max(bits[pooled], bits[mixture]) < bits[general] < bits["kn"]
    for row in (pooled, mixture):
        for name in ("m.lm", "m.arpa"):
            lmduel.export(run, row, name)
            assert adaptation <= set(lmduel.load(name).vocabulary.words)
        live, static = (lmduel.load(name).score("small/test.txt") for name in ("m.lm", "m.arpa"))
        assert static.log10_prob == pytest.approx(live.log10_prob, rel=0.015)


def test_a_general_text_gets_no_credit_that_it_has_not_earned(adaptation):
    lmduel.train("kn", write("junk.txt", ["zzz qqq"]), "junk.arpa")
    junk = ["kn:train=junk.txt,pool=yes", "arpa:path=junk.arpa+kn"]
    alone, *others = lmduel.run("small", models=["kn", *junk]).table.test_bpb
    assert others == pytest.approx([alone] * 2, rel=0.002)
    twins = ["arpa:path=general.arpa", "kn:train=general.txt,min_count=1"]
    from_file, from_text = lmduel.run("small", models=twins).table.test_bpb
    assert from_file == pytest.approx(from_text, rel=1e-4)


def test_files_of_a_text_that_wrote_unk_keep_it_when_mixed():
    lines = [[s.replace("b0", "<unk>") for s in sentences(300, seed)] for seed in range(3)]
    lmduel.train("kn", lines[0], "a.arpa")
    lmduel.train("kn", [*lines[1], "b1 new"], "b.arpa")
    live = lmduel.train("arpa:path=a.arpa+arpa:path=b.arpa", lines[0][:99], "m.arpa").score(
        lines[2]
    )
    assert lmduel.load("m.arpa").score(lines[2]).perplexity == pytest.approx(
        live.perplexity, rel=0.02
    )


def test_a_file_is_not_ranked_lower_for_knowing_more_words(adaptation):
    for size in (300, 3000):
        lmduel.train("kn", "general.txt", f"{size}.arpa", max_vocab=size)
    models = [f"arpa:path={name}.arpa" for name in (300, 3000, "general")]
    assert lmduel.run("small", models=models).table.test_bpb.is_monotonic_decreasing


def test_no_token_of_a_subword_tokeniser_is_unknown():
    lines = [*english()[:400], "Żółć 語 🐢 <|endoftext|>"]
    path = require_gpt2()
    assert lmduel.load_corpus(lines, tokenizer=str(path)).unknown_rate == 0
    assert lmduel.train("kn", lines[:9], tokenizer=str(path)).score(lines).oov == 0
    table = lmduel.run(lines, models=["kn:tokens=openai-community/gpt2"]).table
    assert (table.unknown_rate[0], table.vocabulary[0]) == (0, 50_257 + 2)


def test_a_named_corpus_does_not_cut_a_tokenisers_vocabulary():
    assert lmduel.load_corpus("sotu", tokenizer=str(require_gpt2())).unknown_rate == 0


@pytest.mark.parametrize("min_count", [3, 1])
def test_the_never_seen_correction_is_never_worse_than_none(min_count):
    corpus = lmduel.load_corpus("sotu", min_count=min_count)
    small = corpus.with_texts({"train": corpus.texts["train"].thinned(16, blocks=128)})
    models = ["kn:n=5", "katz", "jm", "wb", "class:c=50,sweeps=3", "kn+cache"]
    plain, corrected = (
        lmduel.run(small, models=models, never_seen=on).table for on in (False, True)
    )
    before, after = (
        table.valid_ppl_in_sample.fillna(table.valid_ppl) for table in (plain, corrected)
    )
    assert (after <= before * (1 + 1e-9)).all()
    assert (corrected.test_ppl <= plain.test_ppl * (1 + 1e-9)).all()
    assert (corrected.test_ppl < 0.99 * plain.test_ppl).any()


def without_unk(lines, path):
    lmduel.train("kn", lines, path)
    text = re.sub(r"^\S+\t<unk>.*\n", "", Path(path).read_text("utf-8"), flags=re.MULTILINE)
    write(path, [re.sub(r"ngram 1=(\d+)", lambda m: f"ngram 1={int(m[1]) - 1}", text)])
    return words_of(lines)


@pytest.mark.parametrize("second", ["arpa:path=b.arpa", "kn"])
def test_files_without_unk_mix_over_the_union_of_their_words(second):
    commands = ["b0 turn left", "b0 turn right"]
    words = without_unk(sentences(200), "a.arpa") | without_unk(commands, "b.arpa")
    model = lmduel.train(f"arpa:path=a.arpa+{second}", commands, "m.arpa")
    assert model.model.distribution(model.vocabulary.history("b0")).sum() == pytest.approx(1)
    mixed = lmduel.load("m.arpa")
    assert set(mixed.vocabulary.words[2:]) == words and "turn" in mixed.next_words("b0", 1)
    assert mixed.score(sentences(20)).perplexity < len(words) * 10


def test_rescoring_without_unk_ranks_sensibly_and_says_so(cli):
    without_unk(["the cat sat"] * 5 + ["a dog ran"], "m.arpa")
    hypotheses = ["zz zz the", "sat the zz cat", "the cat sat zz"]
    done = cli("rescore", "m.arpa", write("n.txt", hypotheses), "--best")
    assert done.out.endswith("the cat sat zz\n") and "no <unk>" in done.err


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
@pytest.mark.parametrize("unknown", ["<UNK>", "<unk>"])
def test_kaldis_unknown_word_is_the_unknown_word(unknown, tokenizer):
    lines, probe = ([s.replace("b0", unknown) for s in sentences(300, seed)] for seed in (0, 1))
    model = lmduel.train("kn", lines, "m.arpa", tokenizer=tokenizer, sentences="lines")
    assert "<UNK>" not in model.vocabulary.words and model.score(probe).oov
    theirs = sum(map(require_module("kenlm").Model("m.arpa").score, probe))
    assert lmduel.load("m.arpa").score(probe).log10_prob == pytest.approx(theirs, rel=1e-5)
    assert model.score(probe).perplexity == pytest.approx(
        lmduel.load("m.arpa").score(probe).perplexity, rel=1e-5
    )
