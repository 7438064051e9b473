"""Every neural family on a GPU: checked against the CPU, and timed beside stock PyTorch.

The checks and all compiling go on at once, in other processes. Timing begins when they have ended.
"""

import itertools
import math
from concurrent.futures import wait
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import stock_gpu
import tiny_pretrained
import torch
from contenders import Contender, processes
from our_training import new_trainer
from stock_gpu import AUTOTUNE, Speedups
from stock_torch import BATCH
from test_training_loop import MODULES

import lmduel
from lmduel.evaluation import perplexity

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

ROUNDS = 5
STRIDE, SCORED, TUNED = 768, 513 * 768 + 256, 64 * BATCH  # tokens of a pretrained model
FAMILIES = [
    "nplm",
    "nplm:softmax=exact",
    "nplm:h=50,m=60,direct=yes",
    "nplm:softmax=tree",
    "nplm:recipe=paper",
    "nplm:tied=yes,activation=gelu,blocks=1,summaries=2,dropout=0.1,m=100",
    "lbl",
    "lstm",
    "transformer",
    "residual",
]
ON_A_SHORT_TEXT = [
    "lstm:epochs=2,cache=100,dynamic=yes",
    "{work}/mine.py:Mine:epochs=2",
    "hf:model={work}/model",
    "hf:model={work}/model,epochs=1",
]
REPLAYED = [spec for spec in FAMILIES if spec not in ("nplm:softmax=tree", "residual")]

COMPILED = {
    "compiled": Speedups(graph=False),
    "compiled, graph": Speedups(),
    "compiled with its update, graph": Speedups(compiled_update=True),
}
PADDED = {
    "h padded to 104": (Speedups(), 8),
    "h padded to 128": (Speedups(), 128),
    "104, compiled AdamW": (Speedups(compiled_update=True), 8),
    "104, autotuned, compiled AdamW": (Speedups(mode=AUTOTUNE, compiled_update=True), 8),
    "128, autotuned, compiled AdamW": (Speedups(mode=AUTOTUNE, compiled_update=True), 128),
}


def with_keys(spec, keys):
    return f"{spec}{',' if ':' in spec else ':'}{keys}"


def our_epochs(spec, vocabulary, ids):
    """With their shuffling and uploads, but without validation, as the baselines' are."""
    corpus = SimpleNamespace(vocabulary=vocabulary, train=ids, valid=ids)
    trainer = new_trainer(with_keys(spec, f"batch={BATCH},epochs={ROUNDS + 3}"), corpus, "cuda")
    epochs = itertools.count()

    def train():
        trainer.record.loss = 0.0
        trainer.train_epoch(next(epochs))
        return trainer.record.loss / trainer.steps_per_epoch

    return train, trainer.steps_per_epoch * BATCH


def our_training(corpus, spec):
    return our_epochs(spec, corpus.vocabulary, corpus.train)


def pretrained(folder, device="cuda"):
    """The model, and a text in its words."""
    text = tiny_pretrained.lines(0, None)
    model = lmduel.train(f"hf:model={folder},stride={STRIDE}", text, device=device).model
    return model, np.resize(model.vocabulary.encode(text), SCORED)


def our_fine_tuning(folder, _):
    model, ids = pretrained(folder)
    return our_epochs(f"hf:model={folder},context={BATCH}", model.vocabulary, ids[:TUNED])


def our_scoring(folder, _):
    model, ids = pretrained(folder)
    return lambda: -model.log_probs(ids).mean(), len(ids)


def stock_fine_tuning(folder, ids, how):
    return stock_gpu.fine_tune(folder, ids[:TUNED], how)


stock_scoring = partial(stock_gpu.score, stride=STRIDE)

# For each job and contender, what makes its work from Brown, or from a pretrained model and ids.
ON_BROWN = {
    "Exact training, MLP9 on Brown": {
        f"stock, {name}": partial(stock_gpu.train_mlp9, how=how, multiple=multiple)
        for name, (how, multiple) in PADDED.items()
    }
    | {"lmduel": partial(our_training, spec="nplm:softmax=exact,recipe=adam")},
    "Training, the default Transformer on Brown": {
        f"stock, {name}": partial(stock_gpu.train_transformer, how=how, recipe="muon")
        for name, how in COMPILED.items()
    }
    | {"lmduel": partial(our_training, spec="transformer")},
}
ON_PRETRAINED = {
    "Fine-tuning, distilgpt2's shape": {
        f"stock, {name}": partial(stock_fine_tuning, how=how) for name, how in COMPILED.items()
    }
    | {"lmduel": our_fine_tuning},
    "Scoring, distilgpt2's shape": {
        "stock, compiled, TF32": partial(stock_scoring, dtype=torch.float32),
        "stock, compiled, bfloat16": partial(stock_scoring, dtype=torch.bfloat16),
        "lmduel": our_scoring,
    },
}
JOBS = ON_BROWN | ON_PRETRAINED


def scores_on_both(spec, text, ids, path):
    """Trained and scored on the GPU; the same scored on the CPU; trained and scored on the CPU."""
    on_gpu = lmduel.train(spec, text, path, device="cuda")
    code = path.with_name("mine.py") if "mine.py" in spec else None
    models = on_gpu, lmduel.load(path, code=code), lmduel.train(spec, text, device="cpu")
    ids = on_gpu.vocabulary.encode(ids) if isinstance(ids, list) else ids
    return [one.model.log_probs(ids) for one in models]


@pytest.fixture(scope="module")
def brown(work):
    return lmduel.load_corpus("brown")


@pytest.fixture(scope="module")
def prepared(request, brown, work):
    """The checks and contenders of the selected tests, with the GPU quiet again."""
    wanted = [getattr(item, "callspec", None) for item in request.session.items]
    wanted = [one.params for one in wanted if one]
    folder = tiny_pretrained.build(work / "model", "distilgpt2")
    (work / "mine.py").write_text(MODULES)
    with pytest.MonkeyPatch.context() as patch, processes(6) as pool:
        patch.setenv("OMP_NUM_THREADS", "2")
        patch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "4")
        checks = {}
        for number, spec in enumerate(one["checked"] for one in wanted if "checked" in one):
            if spec in ON_A_SHORT_TEXT:
                texts = tiny_pretrained.lines(0, 150), tiny_pretrained.lines(150, 250)
                task = spec.format(work=work), *texts
            else:
                task = with_keys(spec, "epochs=1"), "brown", brown.valid[:20_000]
            checks[spec] = pool.submit(scores_on_both, *task, work / f"{number}.lm")
        model, ids = pretrained(folder, "cpu")
        contenders = {}
        for job, who in ((one["job"], one["who"]) for one in wanted if "job" in one):
            given = (brown,) if job in ON_BROWN else (folder, model.network.tokens.inputs[ids])
            contenders[job, who] = Contender(JOBS[job][who], *given)
    wait([one.ready for one in contenders.values()])
    yield checks, contenders
    for one in contenders.values():
        one.process.shutdown()


def on_this_gpu(job):
    return f"{job}, on {torch.cuda.get_device_name()}"


@pytest.mark.parametrize(("job", "who"), [(job, who) for job in JOBS for who in JOBS[job]])
def test_beside_stock_pytorch(timed, prepared, job, who):
    contender = prepared[1][job, who]
    tokens, warm_up = contender.ready.result()
    benchmark = timed(on_this_gpu(job), who, tokens)
    loss = benchmark.pedantic(contender.run, rounds=ROUNDS)
    benchmark.extra_info["note"] = f"(warm-up {warm_up:.0f} s, loss {loss:.3f})"
    assert loss < (12 if job.startswith("Scoring") else 7)  # the weights that score are random


@pytest.mark.parametrize("kernels", ["no", "yes"])
@pytest.mark.parametrize("spec", REPLAYED)
def test_what_the_kernels_gain(timed, prepared, brown, spec, kernels):
    ids = brown.train[: 64 * BATCH]
    train, tokens = our_epochs(with_keys(spec, f"kernels={kernels}"), brown.vocabulary, ids)
    who = "lmduel" if kernels == "yes" else "the same with kernels=no"
    benchmark = timed(on_this_gpu(f"Training, {spec}"), who, tokens)
    loss = benchmark.pedantic(train, rounds=2, warmup_rounds=2 if kernels == "yes" else 0)
    assert loss < math.log(len(brown.vocabulary))


@pytest.mark.parametrize("checked", FAMILIES + ON_A_SHORT_TEXT)
def test_a_family_agrees_with_the_cpu(prepared, capsys, checked):
    on_gpu, moved, on_cpu = prepared[0][checked].result()
    ours, theirs, gap = perplexity(on_gpu), perplexity(on_cpu), np.abs(moved - on_gpu).max()
    with capsys.disabled():
        print(
            f"\n{checked}: perplexity {ours:.1f}, on the CPU {theirs:.1f}; gap {gap:.0e} ", end=""
        )
    assert gap < (3e-2 if checked.startswith("hf") else 2e-3)  # both round a pretrained body
    assert ours == pytest.approx(theirs, rel=0.02)
