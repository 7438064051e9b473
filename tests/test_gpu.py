"""A GPU against the CPU, and its kernels against plain torch. Few machines have one, so these
skip without it even under $LMDUEL_TEST_ALL."""

import importlib.util
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import assert_is_distribution, sentences, write
from torch import nn
from torch.nn import functional

import lmduel
from lmduel._util import progress
from lmduel.evaluation import perplexity
from lmduel.neural.embedding import Embedding
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.schedule import Step
from lmduel.neural.settings import TrainingSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")

TINY = "nplm:n=3,h=16,m=8,epochs=4,batch=64"
_SHAPES = {
    "sampled": f"{TINY},negatives=30",
    "exact": f"{TINY},softmax=exact",
    "wide": "nplm:n=3,h=290,m=8,epochs=2,batch=64,direct=yes,softmax=exact",
    "tree": f"{TINY},softmax=tree",
    "paper": f"{TINY},recipe=paper,rate=0.01",
    "no hidden layer": "nplm:h=0,direct=yes,m=8,epochs=2,negatives=20",
    "modern": f"{TINY},direct=yes,tied=yes,dropout=0.1,activation=gelu,blocks=1,summaries=2,"
    "average=0.3",
    "lbl": "lbl:m=8,epochs=2",
    "lstm": "lstm:m=12,h=16,layers=2,epochs=4,batch=64",
    "sampled lstm": "lstm:m=12,h=16,epochs=4,batch=64,tied=no,negatives=30",
    "residual": "residual:n=3,h=16,m=8,epochs=2,folds=3,batch=64,negatives=30",
    "exact residual": "residual:n=3,h=16,m=8,epochs=2,folds=3,batch=64,softmax=exact",
    "transformer": "transformer:m=16,h=32,layers=1,heads=2,context=20,epochs=4,batch=128",
}
# As the GPU's kernels need them, and then with Muon and clipping.
NETWORKS = {
    name: f"{spec},clip=0" if "recipe" in spec else f"{spec},clip=0,recipe=adam"
    for name, spec in _SHAPES.items()
}
NETWORKS |= {"muon": TINY, "usual transformer": _SHAPES["transformer"]}
TRAIN, TEST = sentences(900), sentences(100, seed=1)


@pytest.fixture(autouse=True)
def _with_the_kernels(monkeypatch):
    monkeypatch.setenv("LMDUEL_GPU_KERNELS", "1")


def train(name, device="cuda", **options):
    return lmduel.train(NETWORKS.get(name, name), TRAIN, device=device, **options)


def scores(model, **options):
    return model.score(TEST, **options).log_probs


def assert_close(ours, theirs, share):
    assert (ours.double() - theirs).norm() <= share * theirs.norm()


@pytest.mark.parametrize("kernels", ["0", "1"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_and_scores_as_on_the_cpu(monkeypatch, name, kernels):
    monkeypatch.setenv("LMDUEL_GPU_KERNELS", kernels)
    model = train(name, "auto", out="m.lm")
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


@pytest.mark.parametrize("kernels", ["0", "1"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_killed_training_resumes_to_the_same_weights(monkeypatch, name, kernels):
    monkeypatch.setenv("LMDUEL_GPU_KERNELS", kernels)
    unbroken, seen = train(name), []
    monkeypatch.setattr("lmduel.neural.checkpoint.Checkpoint.is_due", lambda self: True)

    def stop_late(step, fraction):
        if step.startswith("epoch") and fraction > 0.6:
            raise KeyboardInterrupt

    def watch(step, fraction):
        if step.startswith("epoch"):
            seen.append(fraction)

    with pytest.raises(KeyboardInterrupt), progress.listening(stop_late):
        train(name)
    with progress.listening(watch):
        resumed = train(name)
    assert seen[0] > 0.6
    assert np.array_equal(scores(resumed), scores(unbroken))


@needs_triton
@pytest.mark.parametrize("name", ["sampled", "exact", "paper", "modern", "lstm", "transformer"])
def test_replaying_graphs_changes_no_weight(monkeypatch, name):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda self: replays.append(replay(self)))
    replayed = train(name)
    assert len(replays) > 5
    monkeypatch.setattr("lmduel.neural.steps.GraphReplay", lambda device: None)
    assert np.array_equal(scores(train(name)), scores(replayed))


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
    ours = [leaf.float().requires_grad_() for leaf in leaves]
    hidden, weight, bias = theirs = [leaf.double().requires_grad_() for leaf in leaves]
    found = FusedCrossEntropy.apply(*ours, targets)
    logits = functional.linear(hidden, weight[:words], bias[:, 0])
    expected = functional.cross_entropy(logits, targets, reduction="sum")
    (3 * found + 3 * expected).backward()
    assert found.item() == pytest.approx(expected.item(), rel=1e-5, abs=1e-4)
    for fast, slow in zip(ours, theirs, strict=True):
        assert (fast.grad - slow.grad).norm() <= 5e-3 * slow.grad.norm() + 1e-4


@needs_triton
@pytest.mark.parametrize("adaptive", [True, False])
def test_the_gpu_optimiser_equals_the_plain_one(adaptive):
    from lmduel.neural.kernels.gpu_optimiser import GpuOptimiser

    def plain(embeddings, dense, adaptive):
        network = SimpleNamespace(
            device=torch.device("cpu"), embeddings=lambda: embeddings, dense_weights=lambda: dense
        )
        settings = TrainingSettings(recipe="adam" if adaptive else "paper", clip=0)
        return Optimiser(network, settings, batch=100)

    def weights_after(kind, device, schedule_type):
        torch.manual_seed(0)
        embeddings = [Embedding(300, 7), Embedding(300, 1, decays=False, epsilon=1e-2)]
        embeddings[0].weight.normal_()
        layer = nn.Linear(7, 200)
        nn.ModuleList([*embeddings, layer]).to(device)
        optimiser = kind(embeddings, list(layer.parameters()), adaptive)
        for number in range(1, 31):
            for ids in torch.randint(300, (2, 100)).to(device):
                (
                    layer(embeddings[0](ids)).tanh() + embeddings[1](ids) - 1
                ).square().sum().backward()
            step = Step.of(number, 1e-2 if adaptive else 1e-4, 2)
            optimiser.step(torch.tensor(step, dtype=schedule_type, device=device))
        return [*(one.weight * one.scale for one in embeddings), *layer.parameters()]

    ours = weights_after(GpuOptimiser, "cuda", torch.float32)
    theirs = weights_after(plain, "cpu", torch.float64)
    for fast, slow in zip(ours, theirs, strict=True):
        assert_close(fast.cpu(), slow.double(), 1e-4)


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


@pytest.mark.parametrize("name", ["lstm", "usual transformer", "residual"])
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
        train(f"{_SHAPES[name]},recipe=paper,rate=50")
