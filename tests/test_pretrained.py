"""`hf:model=...`, on tiny models that are built here, and once on distilgpt2."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    assert_is_distribution,
    require_distilgpt2,
    require_module,
    write,
    write_corpus,
)
from tiny_pretrained import CONTEXT, START, build, lines, plain_distributions, plain_scores
from tokenizers import Tokenizer, processors

import lmduel
from lmduel._util.compiled import processor_has
from lmduel.errors import InputError
from lmduel.neural.kernels import integer_attention, integer_linear
from lmduel.neural.pretrained.files import PretrainedFiles

needs_integers = pytest.mark.skipif(not processor_has("avx2"), reason="needs AVX2")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return build(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def small_corpus():
    write_corpus(lines(0, 40), lines(40, 46), lines(46, 52))
    return "c"


def as_it_is(folder, keys="", out=None, **options):
    return lmduel.train(f"hf:model={folder}{keys}", lines(0, 20), out, **options)


def joined(some):
    return "".join(f"{line}\n" for line in some)


@pytest.mark.parametrize(
    ("kind", "context", "stride"),
    [("gpt2", 96, 96), ("gpt2", 16, 5), ("llama", 32, 24), ("gemma2", 32, 24), ("mamba", 32, 24)],
)
def test_scores_are_the_models_own_and_a_distribution(kind, context, stride):
    folder, text = build("model", kind), lines(20, 24)
    loaded = as_it_is(folder, f",context={context},stride={stride}")
    score = loaded.score(text)
    assert score.tokens > context
    expected = plain_scores(folder, joined(text), context=context, stride=stride)
    assert score.log_probs == pytest.approx(expected, abs=1e-4)
    assert_is_distribution(loaded.model, score.events[:40])
    places = np.array([0, context - 1, context, score.tokens])
    for place, probs in zip(places, loaded.model.distributions(score.events, places), strict=True):
        assert probs == pytest.approx(loaded.model.distribution(score.events[:place]), rel=1e-3)
    other = np.r_[score.events[:7], score.events[:3]]  # back, and then another way
    probs = loaded.model.distribution(other[:-1])
    assert np.log(probs[other[-1]]) == pytest.approx(loaded.model.log_probs(other)[-1], abs=1e-4)


def test_each_window_begins_with_the_start_token_where_the_tokeniser_adds_one():
    folder, text = build("model", "llama", adds_start=True), lines(20, 23)
    expected = plain_scores(folder, joined(text), context=16, stride=12, restarts=True)
    assert as_it_is(folder, ",context=16").score(text).log_probs == pytest.approx(
        expected, abs=1e-4
    )


def test_unknown_has_the_special_and_padded_ids(tiny):
    model = as_it_is(tiny).model
    probs, index = model.distribution(np.empty(0, np.int32)), model.vocabulary.index
    theirs = np.exp(plain_distributions(tiny, "")[1][0])
    assert probs[index["<unk>"]] == pytest.approx(theirs[:2].sum() + theirs[-12:].sum(), rel=1e-4)
    assert 0 < probs[index[START]] < 1e-15 and 0 < probs[index["Ċ"]] < 1e-15


def test_text_that_looks_like_a_marker_is_only_text(tiny):
    score = as_it_is(tiny, verbatim=True).score([f"a {START} </s> <unk> b"])
    assert not score.oov and score.log_probs.min() > -20


@pytest.mark.parametrize(("keys", "options"), [(",max_vocab=50", {}), ("", {"sentences": "none"})])
def test_a_cut_vocabulary_and_a_stream(tiny, keys, options):
    model = as_it_is(tiny, keys, **options).model
    assert_is_distribution(model, model.vocabulary.encode(lines(20, 22))[:30])


def test_lines_alone_are_batched_and_start_from_nothing(tiny):
    loaded, text = as_it_is(tiny), [line[:90] for line in lines(20, 40)]
    text.append(" ".join(text))  # longer than a window
    calls = []
    loaded.model.network.body.register_forward_hook(lambda *_: calls.append(1))
    together = loaded.score(text, lines_alone=True).log_probs
    assert len(calls) < len(text) / 2
    apart = np.concatenate([loaded.score([line]).log_probs for line in text])
    assert together == pytest.approx(apart, abs=1e-4)


@needs_integers
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_long_text_is_scored_in_integers(kind, monkeypatch):
    folder, text = build("model", kind), lines(100, 190)
    loaded = as_it_is(folder, f",stride={CONTEXT},max_vocab=2000")
    network, ids = loaded.model.network, loaded.vocabulary.encode(text)
    assert network.integer_scorer(len(ids)).rounds_body and (ids == 0).any()
    for _ in range(2):
        fast = network.log_probs(ids)
        with monkeypatch.context() as patch:
            patch.setattr("lmduel.neural.pretrained.network.FEWEST_TO_ROUND", math.inf)
            gaps = np.abs(fast - network.log_probs(ids))
        assert 1e-6 < gaps.mean() < 1e-3 and gaps.max() < 1e-2
        for weight in network.weights().values():  # as training would
            weight.mul_(1.05)


@needs_integers
def test_a_body_that_rounding_would_change_stays_in_floats(tiny, monkeypatch):
    monkeypatch.setattr("lmduel.neural.pretrained.rounding._MOST_ERROR", 0)
    network, ids = as_it_is(tiny).model.network, torch.arange(80)[None]
    with torch.no_grad():
        assert torch.equal(network.integer_scorer(10_000).hidden(ids), network.body(ids))


@needs_integers
@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 7, 3), (203, 768, 149)])
def test_the_integer_linear_layer(rows, inputs, outputs, gelu):
    rng = np.random.default_rng(0)
    shapes = (rows, inputs), (outputs, inputs), outputs, inputs, inputs
    x, weight, bias, centre, shrink = (rng.normal(size=shape).astype("f") for shape in shapes)
    weight[0] = (x[0] - centre) * shrink  # the largest product that there can be
    weight /= np.linalg.norm(weight, axis=1, keepdims=True)
    found = np.empty((rows, outputs), "f")
    integer_linear.linear(x, integer_linear.pack(weight, bias, centre, shrink), found, gelu)
    expected = torch.from_numpy((x - centre) * shrink @ weight.T + bias)
    if gelu:
        expected = torch.nn.functional.gelu(expected, approximate="tanh")
    assert found == pytest.approx(expected.numpy(), abs=3e-3)


@needs_integers
@pytest.mark.parametrize(("length", "width", "shared"), [(1, 8, 4), (67, 9, 4), (300, 64, 2)])
def test_integer_attention(length, width, shared):
    rng = np.random.default_rng(0)
    query, key, value = (
        rng.normal(size=(n, length, width)).astype("f") for n in (4, shared, shared)
    )
    query, key[:, 0] = query + 0.5, 2  # the first token draws much of the attention
    expected = torch.nn.functional.scaled_dot_product_attention(
        *map(torch.from_numpy, (query, key, value)), is_causal=True, scale=0.2, enable_gqa=True
    )
    found = integer_attention.causal_attention(query, key, value, 0.2)
    assert found == pytest.approx(expected.numpy(), abs=2e-3)


@pytest.mark.usefixtures("no_plots")
def test_a_run_audits_mixes_marks_and_exports_it(tiny, small_corpus, cli):
    spec = f"hf:model={tiny}"
    specs = [spec, f"kn:n=3+cache+{spec}", f"{spec},cache=20,dynamic=yes", "kn:n=3"]
    run = lmduel.run(small_corpus, models=specs, seeds=2, out="run")
    alone, mixed, adapted, counted = map(run.results.row, specs)
    assert not run.failed and run.table.audited.all()
    text = joined(lines(46, 52))
    bits = -plain_scores(tiny, text, stride=72).sum() / math.log(2)
    assert alone.test_bpb == pytest.approx(bits / len(text.encode()), rel=1e-5)
    assert mixed.valid_bpb < alone.valid_bpb and adapted.valid_bpb < alone.valid_bpb
    assert alone.pretrained and mixed.pretrained and adapted.pretrained and not counted.pretrained
    assert len(alone.seeds) == 1

    report = Path("run/report.md").read_text("utf-8")
    assert alone.details["pretrained"]["revision"] in report
    assert "may have seen the test text" in report and "disadvantage" not in report

    cli("export", "run", specs[1], "--out", "m.lm")
    exported = lmduel.load("m.lm")
    assert exported.score(lines(46, 52)).perplexity == pytest.approx(mixed.test_ppl, rel=1e-4)
    assert exported.model.parts[-1].state() == {}


@pytest.mark.usefixtures("no_plots")
def test_changed_weights_are_another_revision(small_corpus):
    def row():
        return lmduel.run(small_corpus, models=["hf:model=model"]).results.rows[0]

    as_it_is(build("model"), out="m.lm")
    first, again = row(), row()
    build("model", seed=1)
    changed = row()
    assert again.cached and not changed.cached
    assert changed.details["pretrained"]["revision"] != first.details["pretrained"]["revision"]
    with pytest.raises(InputError, match="have changed"):
        lmduel.load("m.lm").score(["a"])


@pytest.mark.usefixtures("no_plots")
def test_a_recorded_suite_names_the_hubs_commit(tiny, small_corpus, monkeypatch):
    commit, of = "c" * 40, PretrainedFiles.of
    monkeypatch.setattr(PretrainedFiles, "of", lambda *_: replace(of(tiny, None), commit=commit))
    monkeypatch.setattr("lmduel.neural.pretrained.files._download", lambda *_: None)
    models = [f"hf:model={tiny}", f"kn+hf:model={tiny},cache=20"]
    results = lmduel.run(small_corpus, models=models).results
    assert [row.error for row in results.rows] == [None, None]
    assert all(f"revision={commit}" in row.model for row in results.suite.rows)


def test_fine_tuning_learns_and_is_saved(tiny):
    spec, valid = f"hf:model={tiny},epochs=2,rate=0.003", lines(100, 110)
    tuned = lmduel.train(spec, lines(0, 60), "m.lm", valid=valid).score(valid).perplexity
    assert tuned < 0.7 * as_it_is(tiny).score(valid).perplexity
    assert lmduel.load("m.lm").score(valid).perplexity == pytest.approx(tuned)


def test_the_commands(tiny, cli):
    cli("train", f"hf:model={tiny}", write("t.txt", lines(0, 20)), "--out", "m.lm")
    assert b"wte" not in Path("m.lm").read_bytes()
    total = json.loads(cli("score", "m.lm", "--json", stdin="We must act.").out)["log10_prob"]
    assert total == pytest.approx(plain_scores(tiny, "We must act.\n").sum() / math.log(10))
    ranked = cli("rescore", "m.lm", "--json", stdin="1 ||| We must act. ||| 0\n1 ||| x ||| -99\n")
    assert json.loads(ranked.out.splitlines()[0])["log10_prob"] == pytest.approx(total)
    top = json.loads(cli("predict", "m.lm", "We must", "--json").out)
    after = plain_distributions(tiny, "We must")[1][-1]
    assert max(top.values()) == pytest.approx(np.exp(after[2:-12].max()), rel=1e-4)
    assert len(cli("sample", "m.lm", "We must", "--length", 5).out) > len("We must\n")
    words = cli("score", "m.lm", "--words", stdin="We must act.").out.splitlines()
    assert [line.split("\t")[1] for line in words] == ["word", "We", "must", "act."]
    cli("score", "m.lm", "--words", "--tokens", status=2)
    with pytest.raises(InputError, match="no training curve"):
        lmduel.load("m.lm").plot_training("curve.png")


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        (str, {"lowercase": True}, "is lower-cased, "),
        (str, {"tokenizer": "words"}, "is tokenised, "),
        (lambda line: line.lower().replace(".", " ."), {}, "is lower-cased and tokenised, "),
    ],
)
def test_text_that_puts_it_at_a_disadvantage(tiny, change, options, said):
    text = [change(line.replace(",", "")) for line in lines(0, 20)]
    assert said in " ".join(lmduel.train(f"hf:model={tiny}", text, **options).notes)


def test_a_tokeniser_with_a_prefix_space_is_noted(tiny):
    loaded = as_it_is(build("model", prefix_space=True))
    assert "ends of lines" in loaded.notes[-1] and len(as_it_is(tiny).notes) == 1
    assert_is_distribution(loaded.model, loaded.vocabulary.encode(["We act.", "So."]))


def test_weights_in_shards_and_an_older_tokeniser(tiny):
    model = require_module("transformers").AutoModelForCausalLM.from_pretrained(tiny)
    model.save_pretrained("m", max_shard_size="50KB")
    Tokenizer.from_file(str(tiny / "tokenizer.json")).model.save("m")  # vocab.json and merges.txt
    found, expected = (as_it_is(folder).score(lines(20, 22)).log_probs for folder in ("m", tiny))
    assert found == pytest.approx(expected, abs=1e-4)


def edit_config(**changes):
    path = Path("m/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spec", "spoil", "said"),
    [
        ("hf", None, "model is required"),
        ("hf:model=./absent", None, "does not exist"),
        ("hf:model=nobody/nothing", None, "could not be downloaded"),
        ("hf:model=m,context=97", None, "beyond the 96 tokens"),
        ("hf:model=m,context=8,stride=9", None, "beyond context=8"),
        ("hf:model=m,revision=abc", None, "not abc"),
        ("hf:model=m,tokens=bytes", None, "only its own tokens"),
        ("kn:tokens=words+hf:model=m", None, "must share their tokens"),
        ("hf:model=m", lambda: edit_config(architectures=["BertForMaskedLM"]), "a causal model"),
        ("hf:model=m", lambda: build("m", "roberta"), "looks at later tokens"),
        ("hf:model=m", lambda: edit_config(n_layer=3), "lacks weights"),
        ("hf:model=m", lambda: write("m/config.json", ["{"]), "damaged"),
        ("hf:model=m", lambda: write("m/model.safetensors", ["x"]), "damaged"),
        ("hf:model=m", Path("m/config.json").unlink, "no config.json"),
        ("hf:model=m", Path("m/tokenizer.json").unlink, "no tokenizer.json"),
        ("hf:model=m", Path("m/model.safetensors").unlink, "only safetensors"),
    ],
)
def test_bad_input_gets_one_line(tiny, cli, monkeypatch, spec, spoil, said):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    shutil.copytree(tiny, "m")
    if spoil:
        spoil()
    assert said in cli("train", spec, write("t.txt", lines(0, 9)), "--out", "x.lm", status=2).err


def test_a_models_own_code_never_runs(tiny):
    shutil.copytree(tiny, "m")
    write("m/own.py", ["open('ran', 'w')"])
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(model_type="own", auto_map=classes)
    with pytest.raises(InputError, match="code of its own"):
        as_it_is("m")
    assert not Path("ran").exists()


def test_a_missing_extra_gives_its_install_command(tiny, monkeypatch):
    as_it_is(tiny, out="m.lm")
    monkeypatch.setitem(sys.modules, "transformers", None)
    for use in (lambda: as_it_is(tiny), lambda: lmduel.load("m.lm").score(["a"])):
        with pytest.raises(InputError, match="hf extra: pip install"):
            use()


def test_count_models_import_neither_torch_nor_transformers():
    code = (
        "import lmduel, sys; lmduel.train('kn', ['a b', 'a c']).word_surprisals(['a b']);"
        "sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def surprisals_by_hand(folder, line):
    ids, log_probs = plain_distributions(folder, line)
    names = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    spaced = [number for name, number in names.items() if name.startswith("Ġ")]
    log_boundary = np.log(np.exp(log_probs[:, spaced]).sum(axis=1))
    starts = [0, *(at for at, one in enumerate(ids) if one in spaced)]
    nats = np.add.reduceat(log_probs[np.arange(len(ids)), ids], starts)
    nats += log_boundary[[*starts[1:], len(ids)]] - np.r_[0, log_boundary[starts[1:]]]
    return -nats / math.log(2)


def test_word_surprisals_have_the_leading_space_correction(tiny):
    text = ["Unquestionably, we zigzag.", "Go"]
    found = as_it_is(tiny).word_surprisals(text, lines_alone=True)
    assert found.word.tolist() == " ".join(text).split() and found.line.tolist() == [1, 1, 1, 2]
    expected = np.concatenate([surprisals_by_hand(tiny, line) for line in text])
    assert found.surprisal.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("tokens", ["corpus", "bytes", "bpe-300"])
def test_word_surprisals_of_count_models(tokens):
    """After "a" comes "b" or "bc". In bytes, only the correction tells that "b" has ended."""
    model = lmduel.train(f"add:n=5,k=1e-6,tokens={tokens}", ["a b d"] * 10 + ["a bc d"] * 30)
    found = model.word_surprisals(["a b d", "a bc d"])
    assert found.surprisal.tolist() == pytest.approx([0, 2, 0, 0, math.log2(4 / 3), 0], abs=0.01)


def test_distilgpt2():
    text = ["The state of the Union is strong.", "Thank you."]
    loaded = require_distilgpt2(text)
    files = loaded.model.settings.files()
    assert loaded.model.settings.revision == files.commit and len(files.commit) == 40
    expected = plain_scores(files.folder, joined(text))
    assert loaded.score(text).log_probs == pytest.approx(expected, abs=1e-3)
    assert next(iter(loaded.next_words("The President of the"))) == "ĠUnited"


@pytest.mark.parametrize(
    ("kind", "can"), [("gpt2", True), ("llama", True), ("gemma2", False), ("mamba", False)]
)
def test_lines_that_begin_alike_are_read_as_a_tree_where_that_changes_nothing(
    kind, can, monkeypatch
):
    loaded = as_it_is(build("model", kind))
    heads = [line.split()[:20] for line in lines(20, 26)]
    text = [
        " ".join(words[:n] + end) for words in heads for n in (0, 9, 20) for end in (["so"], ["no"])
    ]
    apart = loaded.score(text, lines_alone=True).log_probs
    monkeypatch.setattr("lmduel.neural.pretrained.network.FEWEST_TO_ROUND", 9)
    assert loaded.score(text, lines_alone=True).log_probs == pytest.approx(apart, abs=0.02)
    assert loaded.model.network._derived.reads_trees is can


@pytest.mark.parametrize(
    ("processor", "leading"),
    [
        (None, None),
        (processors.ByteLevel(), None),
        (processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)]), None),
        (processors.TemplateProcessing(single="</s> $A", special_tokens=[("</s>", 1)]), 1),
        (processors.RobertaProcessing(("<|start|>", 0), ("</s>", 1)), 1),
        (
            processors.Sequence(
                [processors.ByteLevel(), processors.BertProcessing(("<|start|>", 0), ("</s>", 1))]
            ),
            1,
        ),
    ],
)
def test_a_text_starts_as_the_tokeniser_starts_it(processor, leading):
    path = str(build("m") / "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    if processor:
        tokenizer.post_processor = processor
    tokenizer.save(path)
    encoding = tokenizer.encode("a")
    assert leading == (encoding.ids[0] if encoding.special_tokens_mask[0] else None)
    tokens = lmduel.train("hf:model=m", lines(0, 9)).model.network.tokens
    assert (tokens.always_starts, tokens.start) == (leading is not None, leading or 0)


def test_a_config_chooses_neither_a_kernel_nor_other_weights():
    path = build("m") / "config.json"
    config, plain = json.loads(path.read_text()), lmduel.train("hf:model=m", lines(0, 9))
    path.write_text(json.dumps(config | {"attn_implementation": "flash_attention_2"}))
    found = lmduel.train("hf:model=m", lines(0, 9)).score(lines(9, 11))
    assert found.log10_prob == plain.score(lines(9, 11)).log10_prob
    path.write_text(json.dumps(config | {"transformers_weights": "adapter_model.bin"}))
    with pytest.raises(lmduel.InputError, match="names weights of its own"):
        lmduel.train("hf:model=m", lines(0, 9))
