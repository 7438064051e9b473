"""The networks' word-by-word work, against whole sentences in plain torch."""

import itertools

import numpy as np
import pytest
import torch

from lmduel.corpora.tokens import EOS
from lmduel.decoding.beam import beam_search
from lmduel.neural.devices import seeded_generator
from lmduel.tasks.translation.encoder_decoder import EncoderDecoder
from lmduel.tasks.translation.network_search import log_probs, search
from lmduel.tasks.translation.sentences import Pairs, Sentences
from lmduel.tasks.translation.seq2seq_settings import Seq2SeqSettings
from lmduel.tasks.translation.teacher_forcing import Likelihood

WORDS = 5
SHAPES = pytest.mark.parametrize(
    "keys",
    [{}, {"layers": 3, "reverse": False}, {"attention": True}, {"attention": True, "layers": 2}],
)


def network_of(seed=0, **keys):
    with seeded_generator(seed):
        network = EncoderDecoder(WORDS, WORDS, Seq2SeqSettings(m=6, h=8, **keys)).eval()
        network.target_embedding.weight.normal_()
    return network


def random_sentences(rng, count, shortest=1):
    return Sentences.of(rng.choice([0, 2, 3, 4], rng.randint(shortest, 5)) for _ in range(count))


@torch.no_grad()
def plain_distributions(network, source, target):
    memory = network.encode(torch.tensor(source[None], dtype=torch.int64))
    hidden, _ = network.decode(torch.tensor([[WORDS, *target]], dtype=torch.int64), memory)
    return network.output.logits(hidden[0]).log_softmax(dim=1)


def plain_log_prob(network, source, target):
    return (
        plain_distributions(network, source, target)[range(len(target) + 1), [*target, EOS]]
        .sum()
        .item()
    )


@SHAPES
def test_shared_prefixes_score_as_whole_sentences_do(keys):
    rng, network = np.random.RandomState(0), network_of(**keys)
    sources, targets = random_sentences(rng, 7), random_sentences(rng, 60, shortest=0)
    source_of = np.sort(np.arange(60) % 7)
    expected = [
        plain_log_prob(network, sources[s], t) for s, t in zip(source_of, targets, strict=True)
    ]
    assert log_probs(network, sources, targets, source_of) == pytest.approx(expected, abs=1e-4)


@SHAPES
def test_the_loss_is_torchs_smoothed_cross_entropy(keys):
    rng, network = np.random.RandomState(0), network_of(smoothing=0.2, **keys)
    pairs = Pairs(Sentences.of(rng.randint(2, WORDS, (9, 3))), random_sentences(rng, 9))
    expected = sum(
        torch.nn.functional.cross_entropy(
            plain_distributions(network, source, target),
            torch.tensor([*target, EOS], dtype=torch.int64),
            reduction="sum",
            label_smoothing=0.2,
        )
        for source, target in zip(pairs.source, pairs.target, strict=True)
    )
    found = Likelihood(network, pairs, pairs).loss(np.arange(9), np.random.default_rng(0))
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)


def test_an_epoch_has_each_pair_once_and_always_as_many_steps():
    rng = np.random.RandomState(0)
    pairs = Pairs(random_sentences(rng, 200), random_sentences(rng, 200))
    objective = Likelihood(network_of(), pairs, pairs)
    epochs = [objective.batches(30, np.random.default_rng(seed)) for seed in range(3)]
    assert len(set(map(len, epochs))) == 1
    assert all(sorted(np.concatenate(epoch)) == list(range(200)) for epoch in epochs)


def test_reversing_is_reading_the_source_backwards():
    source, target = np.array([2, 3, 4, 4]), [3, 2]
    backwards, forwards = network_of(reverse=True), network_of(reverse=False)
    assert plain_log_prob(backwards, source, target) == plain_log_prob(
        forwards, source[::-1].copy(), target
    )
    assert plain_log_prob(backwards, source, target) != plain_log_prob(forwards, source, target)


@SHAPES
def test_a_translation_does_not_depend_on_the_other_lines(keys):
    networks, weights = [network_of(seed, **keys) for seed in (0, 1)], np.array([0.3, 0.7])
    sources = random_sentences(np.random.RandomState(1), 8, shortest=0)
    alone = [search(networks, weights, Sentences.of([one]), 3, 1)[0].tolist() for one in sources]
    assert [one.tolist() for one in search(networks, weights, sources, 3, 1)] == alone


def test_a_beam_of_one_follows_an_ensembles_mean_probabilities():
    networks, weights = [network_of(seed, attention=True) for seed in (0, 1)], np.array([0.3, 0.7])
    for source in random_sentences(np.random.RandomState(2), 5):
        (found,) = search(networks, weights, Sentences.of([source]), 1, 1)
        probs = sum(
            w * plain_distributions(n, source, found).exp()
            for w, n in zip(weights, networks, strict=True)
        )
        assert probs.argmax(dim=1)[:-1].tolist() == found.tolist()


def test_a_wide_beam_finds_every_sentence_in_order():
    follows = np.log(np.random.RandomState(0).dirichlet(np.ones(3), (2, 3)))  # search, last, next
    searches = []

    def extend(parents, words):
        searches[:] = parents if words is None else [searches[at] for at in parents]
        return np.tile(np.arange(3), (len(parents), 1)), follows[
            searches, 0 if words is None else words
        ]

    for number, (length, found) in enumerate(
        zip((2, 4), beam_search(extend, np.array([2, 4]), 99, EOS), strict=True)
    ):
        every = {
            words[: (*words, EOS).index(EOS) + 1]
            for words in itertools.product(range(3), repeat=length)
        }
        totals = {words: follows[number, (0, *words[:-1]), words].sum() for words in every}
        assert {tuple(one.words): one.log_prob for one in found} == pytest.approx(totals)
        assert [one.log_prob for one in found] == pytest.approx(sorted(totals.values())[::-1])
