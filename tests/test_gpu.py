"""A GPU against the CPU, and its kernels against plain torch. Few machines have one, so these
skip without it even under $LMDUEL_TEST_ALL."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch
from support import assert_is_distribution, sentences, write, write_corpus
from task_data import TINY_PHRASE, TINY_SDA, TINY_SEQ2SEQ, write_domains, write_parallel
from test_training_loop import MINE, MODULES
from tiny_pretrained import build, lines, plain_scores
from torch.nn import functional

import lmduel
from lmduel._util import progress
from lmduel.evaluation import perplexity
from lmduel.model import Training
from lmduel.neural.embedding import Embedding
from lmduel.neural.kernels.graph_replay import GraphReplay
from lmduel.neural.nplm_families import Nplm
from lmduel.neural.nplm_settings import NplmSettings
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.schedule import Step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")

TINY = "nplm:n=3,h=16,m=8,epochs=4,batch=64"
NETWORKS = {
    "sampled": f"{TINY},negatives=30",
    "exact": f"{TINY},softmax=exact",
    "wide": "nplm:n=3,h=290,m=8,epochs=2,batch=64,direct=yes,softmax=exact",
    "tree": f"{TINY},softmax=tree",
    "paper": f"{TINY},recipe=paper,rate=0.01",
    "no hidden layer": "nplm:h=0,direct=yes,m=8,epochs=2,negatives=20",
    "modern": f"{TINY},direct=yes,tied=yes,dropout=0.1,activation=gelu,blocks=1,summaries=2,"
    "average=0.3",
    "lbl": "lbl:m=8,epochs=2",
    # Each device draws its own dropout masks, which move two networks this small by over 2%.
    "lstm": "lstm:m=12,h=16,layers=2,epochs=4,batch=64,dropout=0",
    "sampled lstm": "lstm:m=12,h=16,epochs=4,batch=64,tied=no,negatives=30",
    "residual": "residual:n=3,h=16,m=8,epochs=2,folds=3,batch=64,negatives=30",
    "exact residual": "residual:n=3,h=16,m=8,epochs=2,folds=3,batch=64,softmax=exact",
    "transformer": "transformer:m=16,h=32,layers=1,heads=2,context=20,epochs=4,batch=128,dropout=0",
    "adam": f"{TINY},recipe=adam,clip=1",
}
TRAIN, TEST = sentences(900), sentences(100, seed=1)
KERNELS = pytest.mark.parametrize("kernels", ["yes", "no"])


def train(name, device="cuda", kernels="yes", **options):
    spec = f"{NETWORKS.get(name, name)},kernels={kernels}"
    return lmduel.train(spec, TRAIN, device=device, **options)


def scores(model, **options):
    return model.score(TEST, **options).log_probs


def assert_close(ours, theirs, share):
    assert (ours.double() - theirs).norm() <= share * theirs.norm()


@KERNELS
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_and_scores_as_on_the_cpu(name, kernels):
    model = train(name, "auto", kernels, out="m.lm")
    assert model.model.details["device"] == torch.cuda.get_device_name()
    expected = perplexity(scores(train(name, "cpu")))
    assert perplexity(scores(model)) == pytest.approx(expected, rel=0.02)
    assert_is_distribution(model.model, model.vocabulary.encode(TEST)[:45])
    on_cpu, on_gpu = lmduel.load("m.lm"), lmduel.load("m.lm", device="cuda")
    assert np.array_equal(scores(on_gpu), scores(model))
    for alone in (False, True):
        expected = scores(on_cpu, lines_alone=alone)
        assert scores(on_gpu, lines_alone=alone) == pytest.approx(expected, abs=1e-4)
    assert on_gpu.next_words(TEST[0], 3) == pytest.approx(on_cpu.next_words(TEST[0], 3), rel=1e-3)
    for how in ({"seed": 1}, {"beam": 3}):
        assert on_gpu.sample(count=2, length=8, **how) == on_cpu.sample(count=2, length=8, **how)
    nbest = [f"1 ||| {line} ||| -1" for line in TEST[:5]]
    best = (one.rescore(nbest).select_dtypes(exclude="float") for one in (on_gpu, on_cpu))
    assert next(best).equals(next(best))
    assert np.array_equal(model.model.vectors(), on_cpu.model.vectors())


@KERNELS
@pytest.mark.parametrize("name", NETWORKS)
def test_a_killed_training_resumes_to_the_same_weights(monkeypatch, name, kernels):
    unbroken, seen = train(name, kernels=kernels), []
    monkeypatch.setattr("lmduel.neural.checkpoint.Checkpoint.is_due", lambda self: True)

    def stop_late(step, fraction):
        if step.startswith("epoch") and fraction > 0.6:
            raise KeyboardInterrupt

    def watch(step, fraction):
        if step.startswith("epoch"):
            seen.append(fraction)

    with pytest.raises(KeyboardInterrupt), progress.listening(stop_late):
        train(name, kernels=kernels)
    with progress.listening(watch):
        resumed = train(name, kernels=kernels)
    assert seen[0] > 0.6
    assert np.array_equal(scores(resumed), scores(unbroken))


@pytest.fixture
def replays(monkeypatch):
    """An entry for each replay of a graph."""
    found, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: found.append(replay(self)))
    return found


@needs_triton
@pytest.mark.parametrize(
    "name", ["sampled", "exact", "wide", "paper", "adam", "modern", "lbl", "lstm", "transformer"]
)
def test_replaying_graphs_changes_no_weight(monkeypatch, replays, name):
    replayed = train(name)
    assert len(replays) > 3
    monkeypatch.setattr("lmduel.neural.steps.GraphReplay", lambda device: None)
    assert np.array_equal(scores(train(name)), scores(replayed))


@needs_triton
def test_a_function_that_reads_a_value_back_is_called_each_time(replays):
    replay, ones = GraphReplay(torch.device("cuda")), torch.ones(999, device="cuda")

    def function(values):
        return [functional.dropout(values, 0.5) * values.max().item()]

    assert [replay(function, k * ones)[0].max().item() for k in (1, 2, 3)] == [2, 8, 18]
    assert not replays and not torch.cuda.get_sync_debug_mode()


@pytest.mark.parametrize("family", ["nplm", "lstm", "transformer"])
def test_a_seed_repeats_at_the_default_size(family):
    """Attention and cuBLAS choose other kernels here than for a tiny network."""
    first, second = (scores(train(f"{family}:batch=1024,epochs=6")) for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("name", ["sampled", "exact", "tree", "lstm", "residual"])
def test_without_triton_a_gpu_trains_in_plain_torch_and_says_so(monkeypatch, name):
    expected = perplexity(scores(train(name)))
    monkeypatch.setattr("lmduel.neural.devices._triton_runs", lambda device: False)
    plain = train(name)
    assert any("plain torch" in note for note in plain.notes)
    assert perplexity(scores(plain)) == pytest.approx(expected, rel=0.005)


@needs_triton
@pytest.mark.parametrize(
    ("events", "words", "width", "tied"),
    [(1, 2, 1, False), (1024, 17_907, 100, False), (333, 1280, 200, True), (20_000, 61, 33, False)],
)
@pytest.mark.parametrize("scale", [0.3, 30])  # the second would overflow a plain exponential
def test_the_fused_loss_and_its_gradients(events, words, width, tied, scale):
    from lmduel.neural.kernels.gpu_loss import FusedCrossEntropy

    torch.manual_seed(0)
    shapes = (events, width), (words + tied, width), (words, 1)
    # Values that bfloat16 holds exactly, so that the tolerance need not cover their rounding.
    leaves = [(torch.randn(shape, device="cuda") * scale**0.5).bfloat16() for shape in shapes]
    targets = torch.randint(words, (events,), device="cuda")
    inputs, tables = leaves[0].float().requires_grad_(), [Embedding(1, 1), Embedding(1, 1)]
    for table, leaf in zip(tables, leaves[1:], strict=True):
        table.weight.data = leaf.float()
    hidden, weight, bias = theirs = [leaf.double().requires_grad_() for leaf in leaves]
    found = FusedCrossEntropy.apply(inputs, *tables, targets)
    logits = functional.linear(hidden, weight[:words], bias[:, 0])
    expected = functional.cross_entropy(logits, targets, reduction="sum")
    (found + expected).backward()
    assert found.item() == pytest.approx(expected.item(), rel=1e-5, abs=1e-4)
    grads = inputs.grad, *(table.whole_gradient() for table in tables)
    for grad, slow in zip(grads, theirs, strict=True):
        assert (grad - slow.grad).norm() <= 5e-3 * slow.grad.norm() + 1e-4


@needs_triton
@pytest.mark.parametrize(("events", "words", "width"), [(1, 2, 8), (300, 50_257, 64)])
def test_the_heads_loss_and_its_gradients(events, words, width):
    from lmduel.neural.kernels.gpu_head import HeadCrossEntropy

    torch.manual_seed(0)
    # The vectors share a large offset, as GPT-2's do.
    leaves = torch.randn(events, width).cuda(), 5 + torch.randn(words, width).cuda() / width**0.5
    targets = torch.randint(words, (events,), device="cuda")
    ours = [leaf.clone().requires_grad_() for leaf in leaves]
    theirs = [leaf.double().requires_grad_() for leaf in leaves]
    found = HeadCrossEntropy.apply(*ours, targets)
    expected = functional.cross_entropy(functional.linear(*theirs), targets, reduction="sum")
    (3 * found + 3 * expected).backward()
    assert found.item() == pytest.approx(expected.item(), rel=1e-3, abs=1e-2)
    for fast, slow in zip(ours, theirs, strict=True):
        assert_close(fast.grad, slow.grad, 2e-2)


@needs_triton
@pytest.mark.parametrize(("events", "words", "width"), [(1, 2, 8), (6001, 50_257, 776)])
def test_the_heads_scores(events, words, width):
    from lmduel.neural.kernels.gpu_head import centred, target_log_probs

    torch.manual_seed(0)
    hidden, targets = (
        torch.randn(events, width).cuda().half(),
        torch.randint(words, (events,)).cuda(),
    )
    vectors = centred(torch.randn(words, width).cuda() / 4, torch.float16)
    logits = functional.linear(hidden.double(), vectors[:words].double())
    expected = -functional.cross_entropy(logits, targets, reduction="none")
    assert (target_log_probs(hidden, vectors, targets, words) - expected).abs().max() < 1e-3


@needs_triton
@pytest.mark.parametrize("clip", [0, 0.01])
@pytest.mark.parametrize("recipe", ["muon", "adam", "paper"])
def test_the_gpu_optimiser_equals_the_plain_one(corpus, recipe, clip):
    from lmduel.neural.gpu_optimiser import GpuOptimiser

    def weights_after(kind, device, schedule_type):
        settings = NplmSettings(n=3, m=8, h=20, blocks=2, tied=True, recipe=recipe, clip=clip)
        network = Nplm(corpus.vocabulary, settings).untrained(Training(corpus.train, corpus.valid))
        optimiser = kind(network.to(device).train(), settings, 100)
        for number in range(1, 21):
            at = np.arange(100) + 100 * number
            hidden = network(network.windows(corpus.train, at, 1))
            targets = torch.from_numpy(corpus.train[at]).to(device, torch.int64)
            network.output.loss(hidden, targets, None, None).backward()
            step = Step.of(number, 1e-3, 2)
            optimiser.step(torch.tensor(step, dtype=schedule_type, device=device))
        tables = (one.weight * one.scale for one in network.embeddings())
        return [*tables, *network.dense_weights()]

    ours = weights_after(GpuOptimiser, "cuda", torch.float32)
    theirs = weights_after(Optimiser, "cpu", torch.float64)
    for fast, slow in zip(ours, theirs, strict=True):
        assert_close(fast.cpu(), slow.double(), 1e-3)


@pytest.mark.parametrize("stride", [96, 70])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "gemma2", "mamba", "mixtral"])
def test_a_pretrained_model_scores_as_on_the_cpu(kind, stride):
    spec, text = f"hf:model={build('model', kind)},context=96,stride={stride}", lines(20, 120)
    on_gpu, on_cpu = (lmduel.train(spec, lines(0, 20), device=one) for one in ("cuda", "cpu"))
    found = on_gpu.score(text)
    assert found.tokens > 2048  # so that it takes the fast path
    expected = plain_scores("model", "\n".join([*text, ""]), context=96, stride=stride)
    gaps = np.abs(found.log_probs - expected)
    assert gaps.mean() < 3e-3 and np.quantile(gaps, 0.99) < 3e-2  # a router may flip
    assert_is_distribution(on_gpu.model, found.events[:20])
    ours, theirs = (one.score(text, lines_alone=True).log_probs for one in (on_gpu, on_cpu))
    assert np.abs(ours - theirs).mean() < 3e-3


@needs_triton
@pytest.mark.parametrize("fault", ["rounding", "overflow"])
def test_a_body_that_float16_does_not_suit_is_read_in_float32(monkeypatch, fault):
    network = lmduel.train(f"hf:model={build('model')}", lines(0, 20), device="cuda").model.network
    ids = torch.tensor([[5, 6, len(network.output.head.weight) - 1]], device="cuda")
    with torch.no_grad():
        if fault == "rounding":
            monkeypatch.setattr("lmduel.neural.pretrained.rounding._MOST_ERROR", -1)
        else:  # in a token that the trial lacks
            network.output.head.weight[-1, 0] = 1e5
            monkeypatch.setattr("lmduel.neural.pretrained.halves.rounds_well", lambda *_: True)
        assert torch.equal(network.half_scorer(10_000).hidden(ids), network.body(ids))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        *((kind, "") for kind in ("gpt2", "llama", "gemma2", "mamba", "mixtral")),
        *(("llama", keys) for keys in (",kernels=no", ",recipe=muon", ",min_count=3")),
    ],
)
def test_a_pretrained_model_is_fine_tuned_as_on_the_cpu(replays, kind, keys):
    spec = f"hf:model={build('model', kind)},context=32,batch=128,epochs=3,rate=0.003{keys}"
    on_gpu = lmduel.train(spec, lines(0, 200), "m.lm", device="cuda")
    assert replays or keys == ",kernels=no" or kind == "mixtral"
    text = lines(200, 230)
    found, expected = (
        on_gpu.score(text),
        lmduel.train(spec, lines(0, 200), device="cpu").score(text),
    )
    assert found.perplexity == pytest.approx(expected.perplexity, rel=0.02)
    assert np.abs(lmduel.load("m.lm").score(text).log_probs - found.log_probs).mean() < 1e-4


def test_a_run_audits_pretrained_rows_and_a_users_module(no_plots):
    write("mine.py", [MODULES])
    write_corpus(lines(0, 200), lines(200, 300), lines(300, 400))
    frozen = f"hf:model={build('model')}"
    models = [frozen, f"{frozen},epochs=1", f"{frozen},cache=50,dynamic=yes", MINE]
    models += [f"{MINE},dynamic=yes", f"kn:n=3+{frozen}"]
    on_gpu, on_cpu = (lmduel.run("c", models=models, device=at, out=at) for at in ("cuda", "cpu"))
    assert not on_gpu.failed
    assert list(on_gpu.table.test_bpb) == pytest.approx(list(on_cpu.table.test_bpb), rel=0.01)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_run_with_an_ensemble_and_a_mixture(corpus, no_plots, jobs):
    names = "exact", "lstm", "residual"
    models = [*map(NETWORKS.get, names), f"{TINY},ensemble=2", f"kn:n=3+{TINY}"]
    on_gpu = lmduel.run(corpus, models=models, device="cuda", jobs=jobs, out="gpu")
    on_cpu = lmduel.run(corpus, models=models, device="cpu", out="cpu")
    assert not on_gpu.failed
    assert list(on_gpu.table.test_ppl) == pytest.approx(list(on_cpu.table.test_ppl), rel=0.02)
    exported = lmduel.export(on_gpu, on_gpu.table.name.iloc[-1]).model
    found = perplexity(exported.log_probs(corpus.test))
    assert found == pytest.approx(on_gpu.table.test_ppl.iloc[-1], rel=1e-4)


@pytest.mark.parametrize("name", ["lstm", "transformer", "residual"])
def test_a_network_adapts_as_on_the_cpu(name):
    on_gpu = train(f"{NETWORKS[name]},cache=50,dynamic=yes", out="m.lm")
    assert scores(on_gpu) == pytest.approx(scores(lmduel.load("m.lm")), abs=1e-2)


def test_the_commands_take_a_device(cli):
    write("train.txt", TRAIN)
    cli("train", TINY, "train.txt", "--out", "m.lm", "--device", "cuda:0")
    assert Path("m.lm").exists()
    assert "perplexity" in cli("score", "m.lm", "train.txt", "--device", "cuda").out.lower()


def test_an_lstm_moves_between_two_predictions():
    model = train("lstm").model
    ids = model.vocabulary.encode(TEST)
    expected = model.distribution(ids[:9])
    model.distribution(ids[:5])
    model.move_to("cpu")
    assert model.distribution(ids[:9]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_a_callers_generator_and_precision_neither_change_nor_matter(precision):
    spec, before = "lstm:m=64,h=64,epochs=2,batch=64", torch.cuda.get_rng_state()
    expected = scores(train(spec))
    assert torch.equal(torch.cuda.get_rng_state(), before)
    torch.cuda.manual_seed(5)
    torch.set_float32_matmul_precision(precision)
    try:
        assert np.array_equal(scores(train(spec)), expected)
        assert torch.get_float32_matmul_precision() == precision
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("name", ["sampled", "exact"])
def test_divergence_is_named(name):
    with pytest.raises(lmduel.ModelError, match=r"diverged at step .* set rate below"):
        train(f"{NETWORKS[name]},recipe=paper,rate=50")


def test_translators_are_fitted_and_saved_on_a_gpu(no_plots):
    pytest.importorskip("sacrebleu")
    attention = f"{TINY_SEQ2SEQ},attention=yes,layers=2,dropout=0"
    models = [attention, f"{TINY_SEQ2SEQ},dropout=0,ensemble=2", f"{TINY_PHRASE}+{attention}"]
    how = {"pair": "en-fr", "models": models}
    on_gpu, on_cpu = (lmduel.run(write_parallel(), device=one, **how) for one in ("cuda", "cpu"))
    losses = [run.results.rows[0].details["curve"][-1]["valid_loss"] for run in (on_gpu, on_cpu)]
    assert not on_gpu.failed and losses[0] == pytest.approx(losses[1], rel=0.02)
    lmduel.export(on_gpu, models[2], "saved")
    ours, theirs = (lmduel.load_translator("saved", device=one) for one in ("cuda", "cpu"))
    assert ours.translate("pairs/test.en") == theirs.translate("pairs/test.en")


def test_classifiers_are_fitted_on_a_gpu(no_plots):
    pytest.importorskip("sacrebleu")
    models = ["supervised:h=8,rate=0.03,dropout=0", f"{TINY_SDA},layers=2,dropout=0,noise=0"]
    on_gpu, on_cpu = (lmduel.run(write_domains(), models=models, device=d) for d in ("cuda", "cpu"))
    expected = list(on_cpu.table.valid_accuracy)
    assert list(on_gpu.table.valid_accuracy) == pytest.approx(expected, abs=0.03)
