"""The Transformer and Muon against plain twins."""

import itertools

import numpy as np
import pytest
import torch
from support import fitted

import lmduel
from lmduel.harness.specs.spec import parse
from lmduel.neural.muon import orthogonalised
from lmduel.neural.transformer import TransformerNetwork, TransformerSettings


def random_network(corpus, **keys):
    torch.manual_seed(0)
    network = TransformerNetwork(corpus.vocabulary, TransformerSettings(m=8, h=12, **keys)).eval()
    for weight in network.dense_weights():
        weight.data += torch.randn_like(weight) / 3
    return network


def one_position_at_a_time(network, ids):
    def blended(blend, rows, at):
        before = rows[at - 1] if at else 0
        return (1 - blend.share) * rows[at] + blend.share * before

    x = network.embedding.weight[ids].clone()
    for layer in network.layers:
        normed = layer.attention_norm(x)
        inputs = torch.stack([blended(layer.attention_blend, normed, t) for t in range(len(x))])
        q, k, v = layer.to_qkv(inputs).view(len(x), 3, 2, 4).unbind(1)
        for t in range(len(x)):
            seen = torch.arange(max(0, t - layer.context), t + 1)
            heads = [
                (k[seen, head] @ q[t, head] / 2 - slope * (t - seen)).softmax(0) @ v[seen, head]
                for head, slope in enumerate([2**-1, 2**-8])
            ]
            x[t] += layer.from_heads(torch.cat(heads))
        normed = layer.forward_norm(x)
        for t in range(len(x)):
            x[t] += layer.W2(layer.W1(blended(layer.forward_blend, normed, t)).relu() ** 2)
    return network.norm(x)


@pytest.mark.parametrize("step", [1, 3, 7, 40])
@torch.no_grad()
def test_it_follows_its_equations_however_the_text_is_cut(corpus, step):
    network = random_network(corpus, layers=2, heads=2, context=5)
    ids = torch.from_numpy(corpus.test[:40]).long()
    found = torch.cat([network(piece[None]) for piece in ids.split(step)])
    assert torch.allclose(found, one_position_at_a_time(network, ids), atol=1e-4)


def test_lines_side_by_side_score_as_each_does_alone(corpus):
    network = random_network(corpus, heads=2, context=9)
    ids, starts = corpus.test[:900], np.array([0, 1, 5, 90, 91, 200, 900])
    alone = [network.log_probs(ids[low:high]) for low, high in itertools.pairwise(starts)]
    assert network.log_probs(ids, starts) == pytest.approx(np.concatenate(alone), abs=1e-4)


def test_it_learns_to_copy_from_farther_back_than_an_ngram_sees():
    rng = np.random.default_rng(0)

    def lines(count):
        return [f"k{k} a b c d e f g v{k}" for k in rng.integers(8, size=count)]

    spec = (
        "transformer:m=16,h=32,layers=1,heads=2,context=12,dropout=0,epochs=6,batch=128,rate=0.02"
    )
    model = lmduel.train(spec, lines(600))
    assert np.exp(model.score(lines(30)).log_probs[8::10]).min() > 0.5  # by chance, 1/8


def test_heads_must_divide_the_width():
    with pytest.raises(lmduel.InputError, match="m=30 must be a multiple of heads=4"):
        parse("transformer:m=30,heads=4")


@pytest.mark.parametrize("shape", [(40, 40), (16, 100), (100, 16), (1, 5)])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_muon_keeps_singular_vectors_and_brings_their_values_near_one(shape, scale):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(0, -1.5, min(shape)) @ right * scale
    in_their_basis = left.T @ orthogonalised(matrix) @ right.T
    values = in_their_basis.diagonal()
    assert values.min() > 0.6 and values.max() < 1.25
    assert torch.allclose(in_their_basis, values.diag(), atol=1e-2)


def test_muon_leaves_a_zero_gradient_zero():
    assert not orthogonalised(torch.zeros(3, 4)).any()


def test_muon_and_adam_are_different_recipes(corpus):
    muon, adam = (
        fitted(f"nplm:n=3,h=16,m=8,epochs=2,recipe={recipe}", corpus).log_probs(corpus.valid)
        for recipe in ("muon", "adam")
    )
    assert not np.allclose(muon, adam, atol=1e-3)
    assert muon.mean() == pytest.approx(adam.mean(), rel=0.05)
