"""Each fast path against its slow twin."""

import numpy as np
import pytest
import torch
from support import TINY_NPLM, fitted, sentences, trained
from torch.nn import functional

from lmduel.model import Training
from lmduel.neural.embedding import Embedding, EmbeddingOptimiser
from lmduel.neural.kernels import blocked_loss, fused_softmax, integer_loss
from lmduel.neural.kernels.sparse_rows import SparseRowOptimiser
from lmduel.neural.lstm import Lstm
from lmduel.neural.nplm_families import Nplm
from lmduel.neural.output.cross_entropy import sampled_cross_entropy
from lmduel.neural.output.sampler import Sample, Sampler
from lmduel.neural.output.softmax import Softmax
from lmduel.neural.residual_priors import held_out_priors, priors
from lmduel.neural.schedule import BETA2, Step
from lmduel.neural.training import Trainer
from lmduel.neural.transformer import Transformer


@pytest.fixture(autouse=True)
def _float32_products(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(blocked_loss, "product_type", lambda device: torch.float32)


def assert_close(ours, theirs, share):
    assert (ours.double() - theirs).norm() <= share * theirs.norm()


@pytest.mark.parametrize(("h", "direct"), [(7, False), (7, True), (0, True)])
def test_one_step_follows_autograd_on_the_papers_equation(corpus, h, direct):
    keys = {"n": 3, "m": 4, "h": h, "direct": direct, "softmax": "exact", "recipe": "paper"}
    model = Nplm(corpus.vocabulary, Nplm.settings_type()(**keys, rate=1e-2, decay=1e-3, batch=32))
    data = Training(corpus.train, corpus.valid)
    network = model.untrained(data)
    network.output.vectors.weight.normal_()
    before = {name: w.double().requires_grad_() for name, w in network.weights().items()}
    H, d, C, out, b = before.values()
    events = np.arange(40, 72)
    x = C[network.windows(corpus.train, events, 1)].flatten(1)
    U, W = out[:, :h], out[:, h:]
    y = b[:, 0] + torch.tanh(d + x @ H.T) @ U.T + (x @ W.T if direct else 0)
    total = functional.cross_entropy(y, torch.tensor(corpus.train[events]).long(), reduction="sum")
    (total + 32 * 1e-3 / 2 * sum(w.square().sum() for w in (C, H, out))).backward()

    trainer = Trainer(network, model.settings, data)
    trainer.train_block(events[None])
    trainer._apply_scales()
    assert trainer.record.loss * 32 == pytest.approx(total.item(), rel=1e-5)
    for name, after in network.weights().items():
        assert_close((before[name] - after).detach() / 1e-2, before[name].grad, 1e-3)


@pytest.mark.parametrize(
    ("events", "words", "width", "dtype", "share"),
    [
        (50, 30, 9, torch.float32, 1e-5),
        (700, 20_000, 8, torch.float32, 1e-4),  # several blocks
        (300, 1003, 33, torch.bfloat16, 3e-2),
    ],
)
def test_the_blocked_loss_and_its_gradients(monkeypatch, events, words, width, dtype, share):
    monkeypatch.setattr(blocked_loss, "product_type", lambda device: dtype)
    leaves = [
        torch.randn(events, width),
        torch.randn(events),
        torch.randn(words, width) / 4,
        torch.randn(words),
    ]
    candidates, targets = 2 * torch.arange(words), torch.randint(2 * words + 3, (events,))
    ours = [leaf.clone().requires_grad_() for leaf in leaves]
    (3 * blocked_loss.BlockedLoss.apply(*ours, targets, candidates, None)).backward()
    theirs = [leaf.double().requires_grad_() for leaf in leaves]
    (3 * sampled_cross_entropy(*theirs, targets, candidates, None)).backward()
    for fast, slow in zip(ours, theirs, strict=True):
        assert_close(fast.grad, slow.grad, share)


@pytest.mark.parametrize(("words", "scale"), [(50, 1), (2003, 0.3), (2003, 30)])
@pytest.mark.parametrize("events", [1, 129, 1000])
def test_scores_agree_with_float64(words, scale, events):
    layer = Softmax(words, Embedding(words, 37)).eval()
    layer.vectors.weight.normal_(0, scale)
    layer.bias.weight.normal_(0, 2)
    hidden, targets = torch.randn(events, 37), torch.randint(words, (events,))
    hidden[1::3] = hidden[::3][
        : len(hidden[1::3])
    ]  # neighbours with one context share their normaliser
    logits = hidden.double() @ layer.vectors.weight.double().T + layer.bias.weight.T
    expected = logits.log_softmax(1)[range(events), targets].numpy()
    assert layer.scorer(1000)(hidden, targets) == pytest.approx(expected, abs=1e-3)


def test_rounded_vectors_cannot_overflow():
    if not fused_softmax.pays_off(2000, 16):
        pytest.skip("needs a processor with AVX2")
    vectors = np.tile(np.r_[np.eye(16), np.ones((4, 16)) / 4], (100, 1)).astype(np.float32) * 3
    target_logit = (vectors[:20] ** 2).sum(axis=1)
    words = fused_softmax.quantise_words(vectors, np.zeros(2000, np.float32))
    expected = target_logit - np.log(
        np.exp(vectors[:20].astype(np.float64) @ vectors.T).sum(axis=1)
    )
    assert fused_softmax.log_probs(
        vectors[:20], target_logit, np.arange(20), words
    ) == pytest.approx(expected, abs=1e-3)


def test_the_sampler_draws_each_word_with_its_stated_probability():
    sampler = Sampler(10_000 // np.arange(1, 301) ** 2, 20)
    drawn = sampler.draw(np.random.default_rng(0), 20_000)
    assert (np.diff(drawn) > 0).all() and sampler.probs[0] == 1
    assert np.bincount(drawn.ravel(), minlength=300) / 20_000 == pytest.approx(
        sampler.probs, abs=0.015
    )


def test_both_losses_apply_a_prior_alike():
    operands = torch.randn(20, 5), torch.randn(20), torch.randn(9, 5), torch.randn(9)
    targets, words, factors = torch.randint(12, (20,)), torch.arange(9), torch.rand(20, 9)
    fast, slow = (
        loss(*operands, targets, words, lambda low, high, words: factors[low:high])
        for loss in (blocked_loss.BlockedLoss.apply, sampled_cross_entropy)
    )
    assert fast.item() == pytest.approx(slow.item(), rel=1e-5)


def loss_and_gradients(layer, kernels, hidden, targets, sample):
    layer.kernels, hidden = kernels, hidden.clone().requires_grad_()
    loss = layer.train().loss(hidden, targets, sample, None)
    (3 * loss).backward()
    found = [loss.detach(), hidden.grad]
    for embedding in (layer.vectors, layer.bias):
        found.append(torch.zeros_like(embedding.weight))
        for ids, gradient in embedding.take_gradients():
            found[-1].index_add_(0, ids, gradient)
    return found


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize(("events", "width"), [(128, 16), (300, 33), (513, 101)])
def test_the_integer_loss_and_its_gradients(monkeypatch, events, width, is_sampled, threads):
    """Most edges are ragged, and the table has a row for <s> and a pending weight decay."""
    if not integer_loss.pays_off(events, 401, width):
        pytest.skip("needs a processor with AVX2")
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.delattr("lmduel.neural.output.softmax.BlockedLoss")
    layer = Softmax(2003, Embedding(2004, width))
    layer.vectors.weight.normal_(0, 0.4)
    layer.vectors.scale = 0.5
    layer.bias.weight.normal_()
    sample = Sample(torch.arange(0, 2003, 5), torch.rand(401) + 0.01) if is_sampled else None
    given = torch.randn(events, width), torch.randint(2003, (events,)), sample
    fast, slow = (loss_and_gradients(layer, kernels, *given) for kernels in ("fused", "plain"))
    for ours, theirs in zip(fast, slow, strict=True):
        assert_close(ours, theirs.double(), 3e-4)


@pytest.mark.parametrize("events", [3, 200])
@pytest.mark.parametrize(("word", "value"), [(1, torch.inf), (1, torch.nan), (1999, torch.nan)])
def test_no_kernel_hides_a_diverged_logit(events, word, value):
    """Word 1 is a target, and word 1999 is not."""
    layer = Softmax(2000, Embedding(2000, 16)).eval()
    layer.bias.weight[word] = value
    hidden, targets = torch.randn(events, 16), torch.arange(events)
    assert np.isnan(layer.scorer(events)(hidden, targets)).any()
    assert loss_and_gradients(layer, "fused", hidden, targets, None)[0].isnan()


def test_with_every_word_a_candidate_the_sampled_loss_is_the_cross_entropy():
    hidden, weight, bias = torch.randn(20, 5), torch.randn(9, 5), torch.randn(9)
    logits, targets = functional.linear(hidden, weight, bias), torch.randint(9, (20,))
    found = sampled_cross_entropy(
        hidden, logits[range(20), targets], weight, bias, targets, torch.arange(9), None
    )
    assert found == pytest.approx(functional.cross_entropy(logits, targets, reduction="sum"))


@pytest.mark.parametrize("kind", [SparseRowOptimiser, EmbeddingOptimiser])
def test_embedding_updates_equal_dense_adamw(kind):
    embedding = Embedding(30, 5)
    dense = embedding.weight.normal_().clone().requires_grad_()
    ours = kind(embedding, adaptive=True)
    theirs = torch.optim.AdamW([dense], 0.1, (0.0, BETA2), weight_decay=2)
    for number in range(1, 41):
        for ids in torch.randint(30, (2, 6)):
            slope = torch.randn(6, 5)
            for rows in (embedding(ids), dense[ids]):
                (rows * slope + rows**2).sum().backward()
        ours.step(embedding.take_gradients(), Step.of(number, 0.1, 2))
        theirs.step()
        theirs.zero_grad()
    assert_close(embedding.weight * embedding.scale, dense.detach().double(), 1e-4)


def test_a_residual_networks_prior_is_its_ngram(corpus):
    base, words = fitted("kn:n=3", corpus), torch.arange(len(corpus.vocabulary))
    found = priors(base, corpus.test, 0.5)(np.arange(5, 40))(0, 35, words).numpy() ** 2
    assert found == pytest.approx(
        np.array([base.distribution(corpus.test[:at]) for at in range(5, 40)]), rel=1e-4
    )
    other = type(base)(base.vocabulary, base.settings)
    other.fit(Training(corpus.train[len(corpus.train) // 2 :], corpus.valid))
    expected = other.distribution(corpus.train[:9])
    held_out = (
        held_out_priors(base, corpus.train, 2, 0.5)(np.array([9]))(0, 1, words)[0].numpy() ** 2
    )
    assert held_out == pytest.approx(expected / expected[corpus.train[9]], rel=1e-4)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        (Nplm, {}),
        (Nplm, {"tied": True, "summaries": 2, "dropout": 0.1, "blocks": 1}),
        (Lstm, {}),
        (Transformer, {}),
    ],
)
def test_a_step_on_another_device_stays_there(corpus, monkeypatch, family, keys):
    """torch's meta device refuses mixed devices and reading values back, as a GPU would mind."""
    model, data = (
        family(corpus.vocabulary, family.settings_type()(**keys)),
        Training(corpus.train, corpus.valid),
    )
    trainer = Trainer(model.untrained(data).to("meta"), model.settings, data)
    item = torch.Tensor.item
    monkeypatch.setattr(torch.Tensor, "item", lambda t: 1.0 if t.is_meta else item(t))
    trainer.train_block(trainer.batches(0)[:2])
    assert trainer.record.steps == 2 and all(
        w.is_meta for w in trainer._state() if w.is_floating_point()
    )


@pytest.mark.parametrize("base", ["kn:n=1", "kn:n=4", "katz:n=3", "wb:n=3,prune=1e-4"])
@pytest.mark.parametrize("words", [120, 12_000])  # the second is summed in 16-bit integers
def test_a_residual_networks_sparse_sum_equals_the_dense_one(base, words):
    spec = f'residual:n=3,h=16,m=8,epochs=1,batch=512,folds=2,trust=0.9,base="{base}"'
    model = trained(spec, sentences(2500, words=words))
    assert (len(model.vocabulary) > 2000) == (words > 120)
    ids = model.vocabulary.encode(sentences(40, seed=1, words=words))
    dense = [np.log(model.distribution(ids[:at])[ids[at]]) for at in range(len(ids))]
    assert model.log_probs(ids) == pytest.approx(dense, abs=3e-4)


def test_training_does_not_mind_a_callers_no_grad(corpus):
    with torch.no_grad():
        inside = fitted(TINY_NPLM, corpus).log_probs(corpus.test)
    assert np.array_equal(inside, fitted(TINY_NPLM, corpus).log_probs(corpus.test))
