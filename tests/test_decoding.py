"""Word by word, in batches and across threads, every model gives what it gives a whole text."""

import functools
import json
import math
import subprocess
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY_NPLM, english, require_module, require_program, sentences, write
from tiny_pretrained import build, lines

import lmduel
from lmduel.harness.specs.registry import FAMILIES

LINES, HELD = sentences(500), [*sentences(4, seed=1), "zz b0 zz"]
LSTM = "lstm:m=8,h=8,epochs=1"
SPECS = [
    *("kn:n=1", "kn:n=5", "katz", "wb:n=4,cutoffs=0/1", "abs:prune=1e-4", "add", "jm:n=4"),
    *("class:c=9", "clusters:c=9", "cache:n=2,span=5", "skip:words=1/3", "kn:tokens=chars,n=6"),
    *("kn+class:c=9", "kn+wb@bins", "kn+cache@context", "kn:max_vocab=30+wb"),
    *(TINY_NPLM, f"{TINY_NPLM},summaries=2", f"{TINY_NPLM},softmax=tree", "lbl:m=8,epochs=1"),
    *("residual:m=8,h=8,epochs=1", "transformer:m=8,heads=2,layers=2,context=9,epochs=1"),
    *(LSTM, f"{LSTM},cache=20,dynamic=yes", f"kn+{LSTM}"),
]


@functools.cache
def model_of(spec, **options):
    return lmduel.train(spec, LINES, min_count=3, **options)


def stepwise(model, tokens, bos=True):
    state, scores = model.start(bos), []
    for token in tokens:
        score, state = model.advance(state, token)
        scores.append(score)
    return scores


def assert_steps_agree(model, text):
    whole = model.score(text)
    assert stepwise(model, whole.by_token().token) == pytest.approx(whole.log_probs, abs=2e-4)
    for how in ({"lines_alone": True}, {"fragment": True}):
        alone, bos = model.score(text, **how), "fragment" not in how
        tokens = alone.by_token().groupby("line").token.apply(list).tolist()
        totals = alone.by_line().log10_prob.tolist()
        assert [model.log10_prob(line, bos, bos) for line in text] == pytest.approx(
            totals, abs=1e-3
        )
        states, found = [model.start(bos)] * len(text), []
        for column in zip(*tokens, strict=False):
            scores, states = model.advance(states, list(column))
            found.append(scores)
        expected = alone.log_probs[alone.starts[:-1] + np.arange(len(found))[:, None]]
        assert np.array(found) == pytest.approx(expected, abs=2e-4)
    history = whole.events[:7]
    probs = model.model.distribution_at(model.model.state_after(history))
    assert probs == pytest.approx(model.model.distribution(history), rel=1e-3)


def test_no_family_is_left_out():
    assert set(FAMILIES) - {spec.split(":")[0] for spec in SPECS} == {"arpa", "kenlm", "hf"}


@pytest.mark.parametrize("spec", SPECS)
def test_steps_give_the_scores_of_the_whole(spec):
    assert_steps_agree(model_of(spec), HELD)


@pytest.mark.parametrize("spec", ["kn:n=4", "jm", "class:c=9+skip", TINY_NPLM])
def test_steps_through_a_stream(spec):
    assert_steps_agree(model_of(spec, sentences="none"), HELD)


def test_steps_of_files_and_of_a_pretrained_model():
    model_of("kn:n=5").save("m.arpa")
    assert_steps_agree(lmduel.load("m.arpa"), HELD)
    assert_steps_agree(lmduel.train("arpa:path=m.arpa", LINES), HELD)
    assert_steps_agree(lmduel.train(f"hf:model={build('tiny')}", lines(0, 9)), lines(9, 11))


@pytest.mark.parametrize("spec", ["kn:n=5", "jm:n=4", f"kn+{LSTM}", f"{LSTM},cache=20,dynamic=yes"])
def test_threads_share_a_model(spec):
    model, texts = model_of(spec), [line.split() for line in sentences(12, seed=2)]

    def work(words):
        return [*stepwise(model, words), model.score([words]).log10_prob]

    with ThreadPoolExecutor(4) as pool:
        for words, found in zip(texts, list(pool.map(work, texts)), strict=True):
            assert found == pytest.approx(work(words), abs=1e-4)


@pytest.mark.parametrize("spec", ["kn:n=5", "jm:n=4", "kn+class:c=9", TINY_NPLM, LSTM])
def test_states_are_equal_where_the_future_is(spec):
    def state(text):
        return functools.reduce(lambda s, w: model.advance(s, w)[1], text.split(), model.start())

    model, ending = model_of(spec), " ".join(LINES[0].split()[:3] * 2)
    assert len({state(f"b0 {ending}"), state(f"d0 {ending}")}) == (2 if spec == LSTM else 1)
    assert len({state("b0"), state("b0"), state("d0")}) == 2


@pytest.mark.parametrize("spec", SPECS)
def test_sampling_reaches_the_states_that_scoring_does(spec):
    model = model_of(spec).model
    state = model.decoder_start()
    for word in model.vocabulary.encode(HELD[-2:]).tolist():
        unscored = model.state_following(state, word)
        _, state = model.decoder_advance_one(state, word)
        assert unscored == state


@pytest.mark.parametrize("state", [-1, 10**9])
def test_a_state_from_elsewhere_is_refused(state):
    for arguments in ((state, "b0"), ([state], ["b0"])):
        with pytest.raises(lmduel.InputError, match="not one of this model's"):
            model_of("kn:n=5").advance(*arguments)


def test_odd_batches():
    model = model_of("kn:n=5")
    words = ["b0 d0", "", "b0", "<unk>"]
    scores, _ = model.advance([model.start()] * 4, words)
    assert list(scores) == [model.advance(model.start(), word)[0] for word in words]
    assert [len(one) for one in model.advance([], [])] == [0, 0]
    with pytest.raises(lmduel.InputError, match="1 states and 2 words"):
        model.advance([model.start()], ["b0", "d0"])
    for arguments in (([model.start()], "b0"), ([model.start()], np.array([3]))):
        with pytest.raises(lmduel.InputError, match="a list of each"):
            model.advance(*arguments)


@functools.cache
def accented(**options):
    return lmduel.train("kn", ["é a <unk> b", "É b é A", "a b"] * 2 + ["c"], **options)


@given(
    st.lists(st.sampled_from([*"aAbcz é\t\xa0\ufeff", "e\u0301", " <unk> ", " "]), max_size=9),
    st.sampled_from([{}, {"lowercase": True}, {"min_count": 2}, {"tokenizer": "kenlm"}]),
)
def test_the_shortcut_for_a_sentence_reads_as_the_reader_does(parts, options):
    model, line = accented(**options), "".join(parts) + " a"
    assert model.log10_prob(line) == pytest.approx(model.score([line]).log10_prob)


@pytest.mark.parametrize("kind", [None, "probing", "trie"])
def test_files_score_as_in_kenlm_with_and_without_markers(cli, kind):
    kenlm, path = require_module("kenlm"), "m.bin" if kind else "m.arpa"
    model_of("kn:n=5").save("m.arpa")
    if kind:
        line = [require_program("build_binary"), kind, "m.arpa", path]
        subprocess.run(line, check=True, capture_output=True)
    ours, theirs = lmduel.load(path), kenlm.Model(path)
    for bos, eos in np.ndindex(2, 2):
        expected = [theirs.score(line, bos, eos) for line in HELD]
        assert [ours.log10_prob(line, bos, eos) for line in HELD] == pytest.approx(expected, 1e-5)
    totals = json.loads(cli("score", path, write("t.txt", HELD), "--fragment", "--json").out)
    assert totals["log10_prob"] == pytest.approx(sum(theirs.score(x, False, False) for x in HELD))
    assert totals["oov"] == sum(word not in theirs for word in " ".join(HELD).split())
    assert cli("rescore", path, "t.txt", "--best").out.endswith(max(HELD, key=theirs.score) + "\n")
    assert_steps_agree(ours, HELD)


def test_a_kenlm_binary_that_is_cut_short(cli, tmp_path):
    require_module("kenlm")
    model_of("kn:n=5").save("m.arpa")
    subprocess.run([require_program("build_binary"), "m.arpa", "m.bin"], capture_output=True)
    whole = (tmp_path / "m.bin").read_bytes()
    for size in (9, 200, len(whole) - 20):
        (tmp_path / "cut.bin").write_bytes(whole[:size])
        assert "cut.bin" in cli("score", "cut.bin", stdin="b0", status=2).err
    assert "pruned" in cli("prune", "m.bin", "--size=9K", "--out=p.arpa", status=2).err


def test_records_against_another_model(cli):
    lmduel.train("kn", LINES, "ours.lm")
    lmduel.train("kn:tokens=bytes", english()[:200], "general.lm")
    texts = [HELD[0], "", english()[300]]
    done = cli("score", "ours.lm", write("t.txt", texts), "--records", "--against=general.lm")
    near, empty, far = map(json.loads, done.out.splitlines())
    assert near["difference"] < 0 < far["difference"] and empty["difference"] is None
    bits = -lmduel.load("general.lm").log10_prob(HELD[0]) / math.log10(2)
    assert near["against_bpb"] == pytest.approx(bits / (len(HELD[0]) + 1))
    assert near["difference"] == pytest.approx(near["bpb"] - near["against_bpb"])
    assert "--records" in cli("score", "ours.lm", "t.txt", "--against=general.lm", status=2).err


def test_a_small_vocabulary_or_an_export_gains_nothing_in_a_difference():
    full, small = lmduel.train("kn", LINES), lmduel.train("kn", LINES, "s.arpa", max_vocab=9)
    texts = [" ".join(LINES[0].split() * 3), "qwertz uiop asdfgh"]
    assert small.score_records(texts, against=full).difference[0] > 0
    exported = small.score_records(texts, against=lmduel.load("s.arpa"))
    assert list(exported.difference) == pytest.approx([0, 0], abs=1e-4)


@pytest.mark.parametrize("spec", ["kn:n=5", "kn+class:c=9", TINY_NPLM])
@pytest.mark.parametrize("prefix", ["b", "d1", "x", "<"])
def test_a_prefix_keeps_the_words_that_begin_with_it(spec, prefix):
    model = model_of(spec)
    every = model.next_words("b0 d0", top=999).items()
    expected = [pair for pair in every if pair[0].startswith(prefix) and pair[0][0] != "<"][:3]
    assert list(model.next_words("b0 d0", 3, prefix).items()) == expected


def test_a_prefix_is_read_as_text_is(cli):
    accented(lowercase=True).save("m.lm")
    typed = unicodedata.normalize("NFD", "É")
    assert cli("predict", "m.lm", "b", "--prefix", typed).out.startswith("é\t")
    assert "one word" in cli("predict", "m.lm", "--prefix", "a b", status=2).err


@pytest.mark.parametrize("tokens", ["chars", "bytes", "words", "bpe-300"])
@pytest.mark.parametrize("context", ["", "we saw the"])
def test_pieces_are_completed_to_words(tokens, context):
    words = ["café"] * 8 + ["cafeteria"] * 4 + ["cab"] * 2 + ["dog"] * 20
    text = [f"{start}{word}, too" for word in words for start in ("", "we saw the ")]
    found = lmduel.train(f"wb:n=9,tokens={tokens}", text).next_words(context, 2, "caf")
    assert list(found) == ["café", "cafeteria"]
    share = 1 if context else 1 / 2
    assert list(found.values()) == pytest.approx([share * 8 / 34, share * 4 / 34], rel=0.25)


def test_a_kenlm_binary_without_unk_is_as_its_arpa_file(cli):
    require_module("kenlm")
    unigrams = ["-99\t<s>\t-0.2", "-0.4\t</s>\t0", "-0.3\ta\t-0.1", "-1\tb\t0"]
    header = ["\\data\\", "ngram 1=4", "ngram 2=1", "", "\\1-grams:"]
    write("m.arpa", [*header, *unigrams, "", "\\2-grams:", "-0.2\t<s> a", "", "\\end\\"])
    subprocess.run([require_program("build_binary"), "m.arpa", "m.bin"], capture_output=True)
    for command in ("score", "rescore"):
        arpa, binary = (cli(command, name, stdin="a zz b") for name in ("m.arpa", "m.bin"))
        assert binary.err == arpa.err != "" and ("none" in binary.out) == (command == "score")
    ours, theirs = (lmduel.load(name).rescore(["a zz b"]).total[0] for name in ("m.arpa", "m.bin"))
    assert theirs == pytest.approx(ours, abs=1e-4)


def test_gibberish_ranks_last_among_records():
    model, texts = lmduel.train("kn", LINES, max_vocab=50), ["xq zzk vvq", LINES[0]]
    found = model.score_records(texts).perplexity
    assert list(found) == pytest.approx(
        list(model.score(texts, lines_alone=True).by_line().perplexity)
    )
    assert found[0] > found[1]
