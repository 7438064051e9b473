"""The phrase-based system's kernels, each against a listing of all there is."""

import itertools
from collections import Counter

import numpy as np
import pytest
from support import require_module, sentences
from task_data import translated

from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.tasks.system import Conditions
from lmduel.tasks.translation import alignment
from lmduel.tasks.translation.extraction import extract
from lmduel.tasks.translation.phrase_based import PhraseBased, PhraseSettings
from lmduel.tasks.translation.phrase_decoder import FEATURES, Nbest, PhraseDecoder
from lmduel.tasks.translation.sentences import Pairs, Sentences
from lmduel.tasks.translation.translator import ParallelTraining
from lmduel.tasks.translation.tuning import JudgedNbest, cross_fitted, ngram_counts, tuned_weights


def random_sentences(rng, count, words=range(2, 8), longest=6):
    return Sentences.of(rng.choice(words, rng.randint(1, longest + 1)) for _ in range(count))


def system_on_noise(rng):
    """Unrelated sentences give many phrases, each with several translations."""
    pairs = Pairs(random_sentences(rng, 60, longest=3), random_sentences(rng, 60, range(8, 12), 3))
    vocabulary = Vocabulary.of("abcdefghijk", Tokenizer())
    system = PhraseBased(vocabulary, PhraseSettings(n=3, length=3, options=2, rounds=0))
    system.fit(ParallelTraining(pairs, pairs), Conditions())
    return system


def every_derivation(options, length, limit, covered=frozenset(), end=0):
    if len(covered) == length:
        yield []
        return
    gap = min(set(range(length)) - covered)
    for option, span in enumerate(map(range, options.begin, options.end)):
        can_return = span.start == gap or span.stop - gap <= limit
        if covered.isdisjoint(span) and abs(span.start - end) <= limit and can_return:
            rest = every_derivation(options, length, limit, covered | set(span), span.stop)
            yield from ([option, *one] for one in rest)


def words_and_features(system, options, derivation, length):
    words = [w for o in derivation for w in options.words[slice(*options.first_word[o : o + 2])]]
    spans = [(-1, 0), *((options.begin[o], options.end[o]) for o in derivation), (length, None)]
    orientations, jumps = np.zeros(6), 0
    for at, (last, this) in enumerate(itertools.pairwise(spans)):
        kind = 0 if this[0] == last[1] else 1 if this[1] == last[0] else 2
        if at < len(derivation):
            orientations[kind] += options.orientations[derivation[at], kind]
            jumps += abs(this[0] - last[1])
        if at:
            orientations[3 + kind] += options.orientations[derivation[at - 1], 3 + kind]
    ngram = system.ngram.log_probs(np.maximum([*words, EOS], 0).astype(np.int32)).sum()
    return tuple(words), np.r_[options.features[derivation].sum(axis=0), orientations, ngram, jumps]


@pytest.mark.parametrize("limit", [0, 2, 6])
@pytest.mark.parametrize("seed", range(4))
def test_the_decoder_finds_the_best_translations_where_all_can_be_listed(seed, limit):
    rng = np.random.RandomState(seed)
    system, weights = system_on_noise(rng), rng.randn(len(FEATURES))
    decoder = PhraseDecoder(system.table, system.ngram, limit, beam=2000)
    for length in range(5):
        source = rng.choice([0, *range(2, 8)], length).astype(np.int32)  # 0 must be copied
        options, best = system.table.options(source, len(system.vocabulary)), {}
        for derivation in every_derivation(options, length, limit):
            words, features = words_and_features(system, options, derivation, length)
            best[words] = max(best.get(words, -np.inf), features @ weights)
        found = decoder.nbest(source, weights, 8)
        scores = found.features @ weights
        assert scores == pytest.approx(sorted(best.values(), reverse=True)[:8], abs=1e-4)
        assert scores == pytest.approx([best[tuple(one)] for one in found.translations], abs=1e-4)
        assert len({tuple(one) for one in found.translations}) == len(scores)


@pytest.mark.parametrize("limit", [0, 1, 3, 30])
def test_the_narrowest_beam_still_covers_each_word_of_a_long_line_once(limit):
    rng = np.random.RandomState(limit)
    system, source = system_on_noise(rng), np.zeros(150, np.int32)
    weights = np.abs(rng.randn(len(FEATURES)))  # which reward jumps
    found = PhraseDecoder(system.table, system.ngram, limit, beam=1).nbest(source, weights, 1)
    assert sorted(-1 - found.translations[0]) == list(range(150))


@pytest.mark.parametrize("seed", range(5))
def test_the_phrase_pairs_are_those_that_no_link_leaves(seed):
    rng = np.random.RandomState(seed)
    size, length = rng.randint(3, 8, 2)
    links = rng.rand(size, length) < 0.15
    pairs = Pairs(Sentences.of([np.arange(size)]), Sentences.of([np.arange(length)]))
    aligned = alignment.Alignment(links.ravel(), np.array([0, links.size]), *np.nonzero(links))
    expected = [
        (i, m, j, n)
        for i, m, j, n in itertools.product(range(size), (1, 2, 3), range(length), (1, 2, 3))
        if i + m <= size and j + n <= length
        if 0
        < links[i : i + m, j : j + n].sum()
        == links[i : i + m].sum()
        == links[:, j : j + n].sum()
    ]
    assert sorted(zip(*extract(pairs, aligned, 3)[:4], strict=True)) == expected


@pytest.mark.parametrize("is_swapped", [False, True])
def test_forward_backward_equals_a_sum_over_all_alignments(is_swapped):
    rng, size, length = np.random.RandomState(0), 3, 4
    emitted, nulls, jumps = rng.rand(size, length), rng.rand(length), rng.rand(15)
    expected, moves = np.zeros((size + 1, length)), alignment._moves(size, jumps)
    for path in itertools.product(range(-1, size), repeat=length):  # -1 is the null word
        prob, state = 1, 0
        for j, i in enumerate(path):
            prob *= alignment._NULL * nulls[j] if i < 0 else moves[state, i] * emitted[i, j]
            state = state if i < 0 else i + 1
        expected[path, range(length)] += prob
    cells = (emitted.T if is_swapped else emitted).flatten()
    layout = np.array([0]), np.array([size]), np.array([0, length])
    alignment._expect(cells, nulls, *layout, is_swapped, jumps, np.zeros(15))
    found = cells.reshape(length, size).T if is_swapped else cells.reshape(size, length)
    assert np.vstack([found, nulls]) == pytest.approx(expected / expected.sum(axis=0))


def test_alignment_finds_the_words_of_a_made_up_language():
    lines = sentences(300, words=48)
    sides = lines, list(map(translated, lines))
    vocabulary = Vocabulary.of(" ".join(sides[0] + sides[1]).split(), Tokenizer())
    pairs = Pairs(*(Sentences.from_events(vocabulary.encode(side)) for side in sides))
    links, words = alignment.align(pairs, len(vocabulary)), np.char.lower(vocabulary.words)
    are_right = words[pairs.source.ids[links.source_at]] == words[pairs.target.ids[links.target_at]]
    assert are_right.mean() > 0.99 and len(are_right) > 0.9 * len(pairs.source.ids)


def test_tuning_counts_ngrams_as_sacrebleu_does():
    bleu, rng = require_module("sacrebleu").BLEU(tokenize="none"), np.random.RandomState(0)
    found = random_sentences(rng, 40, range(2, 5), 12)
    for reference in random_sentences(rng, 5, range(2, 5), 12):
        lines = [" ".join(map(str, one)) for one in (*found, reference)]
        scores = [bleu.corpus_score([line], [lines[-1:]]) for line in lines[:-1]]
        expected = [one.counts + one.totals for one in scores]
        assert ngram_counts(found.ids, found.starts, reference).tolist() == expected


def lists_where(is_telling, rng, count=50):
    """Of eight translations, one is right. The first feature may tell which."""
    lists, judged = [], []
    for _ in range(count):
        found, features = Sentences.of(rng.randint(2, 500, (8, 6))), rng.randn(8, 30)
        right = rng.randint(8)
        features[right, 0] += 6 * is_telling
        lists.append(Nbest(found, features))
        judged.append(JudgedNbest.of(lists[-1], found[right]))
    return lists, judged


@pytest.mark.parametrize("is_telling", [True, False])
def test_tuning_finds_a_telling_feature_and_cross_fitting_is_not_fooled_by_noise(is_telling):
    require_module("scipy")
    lists, judged = lists_where(is_telling, np.random.RandomState(0))
    right = [
        one.translations[j.counts[:, 0].argmax()] for one, j in zip(lists, judged, strict=True)
    ]
    weights = tuned_weights(judged, np.zeros(30))
    in_sample = [one.translations[(one.features @ weights).argmax()] for one in lists]
    hits = [
        Counter(map(np.array_equal, chosen, right))[True]
        for chosen in (in_sample, cross_fitted(lists, judged, np.zeros(30)))
    ]
    assert min(hits) >= 45 if is_telling else hits[0] > 20 > 12 > hits[1]
