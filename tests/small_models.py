"""Small models for the audit to judge: honest ones, and ones with the mistakes that people make.

Each is built over `inner`, a fitted honest model, which is also a mistaken one's honest twin.
"""

import threading
from collections import Counter

import numpy as np

import lmduel

MISTAKEN, HONEST = [], []


def mistaken(kind):
    MISTAKEN.append(kind)
    return kind


def honest(kind):
    HONEST.append(kind)
    return kind


def over(kind, inner):
    return type(kind.__name__, (kind,), {"inner": inner})


def every(period, ids, phase=-1):
    return np.arange(len(ids)) % period == phase % period


@honest
class Plain(lmduel.Model):
    inner = None

    def fit(self, data):
        self.counts = np.bincount(data.train, minlength=len(self.vocabulary))
        self.start()

    def start(self):
        pass

    def log_probs(self, ids):
        return self.spoil(self.inner.log_probs(ids), ids)

    def spoil(self, scores, ids):
        return scores

    def distribution(self, history):
        return self.inner.distribution(history)

    def in_pieces(self, ids, starts):
        return np.concatenate([self.inner.log_probs(piece) for piece in np.split(ids, starts)])


# Targets and context


@mistaken
class TargetsNotShifted(Plain):
    """Each word is scored by the output that has just read it."""

    def log_probs(self, ids):
        return self.inner.log_probs(np.repeat(ids, 2))[1::2]


@mistaken
class TargetsShiftedTwice(Plain):
    def log_probs(self, ids):
        return self.inner.log_probs(np.c_[np.roll(ids, 2), ids].ravel())[1::2]


@mistaken
class ReadsBackwards(Plain):
    def log_probs(self, ids):
        return self.inner.log_probs(ids[::-1].copy())[::-1]


@mistaken
class WindowsWithoutOverlap(Plain):
    def log_probs(self, ids):
        return self.in_pieces(ids, range(96, len(ids), 96))


@mistaken
class FoldedIntoBatches(Plain):
    def log_probs(self, ids):
        return self.in_pieces(ids, np.arange(1, 20) * len(ids) // 20)


@mistaken
class FirstOfEachWindowUnscored(Plain):
    def spoil(self, scores, ids):
        return np.where(every(512, ids, 0), 0, scores)


@mistaken
class WindowEdgeScoredAsUniform(Plain):
    def spoil(self, scores, ids):
        return np.where(every(300, ids), -np.log(len(self.vocabulary)), scores)


@mistaken
class WindowEdgeCountedTwice(Plain):
    def spoil(self, scores, ids):
        return np.where(every(450, ids), 2 * scores, scores)


@mistaken
class LastBatchDropped(Plain):
    def spoil(self, scores, ids):
        return np.where(np.arange(len(ids)) < len(ids) // 700 * 700, scores, 0)


@mistaken
class LongLinesCutShort(Plain):
    def spoil(self, scores, ids):
        lines = np.split(np.arange(len(ids)), self.vocabulary.sentence_starts(ids)[1:])
        depth = np.concatenate([line - line[0] for line in lines])
        return np.where(depth > np.quantile(depth, 0.995), 0, scores)


# Padding and masks


@mistaken
class UnknownTakenForPadding(Plain):
    def spoil(self, scores, ids):
        return np.where(ids == 0, 0, scores)


@mistaken
class LineEndTakenForPadding(Plain):
    def spoil(self, scores, ids):
        return np.where(ids == self.vocabulary.eos, 0, scores)


@mistaken
class OneWordTakenForPadding(Plain):
    def spoil(self, scores, ids):
        padding = np.abs(self.counts / self.counts.sum() - 1 / 400).argmin()
        return np.where(ids == padding, 0, scores)


@mistaken
class FirstWordOfEachLineFree(Plain):
    def spoil(self, scores, ids):
        return np.where(np.r_[False, ids[:-1] == self.vocabulary.eos], 0, scores)


@mistaken
class RareWordsMasked(Plain):
    """With the mean in their place, as when they are left out of the average."""

    def spoil(self, scores, ids):
        counts = self.counts[ids]
        return np.where(counts <= np.quantile(counts, 0.003), scores.mean(), scores)


@mistaken
class RareWordsScoredAsUnknown(Plain):
    def log_probs(self, ids):
        counts = self.counts[ids]
        return self.inner.log_probs(np.where(counts <= np.quantile(counts, 0.005), 0, ids))


@mistaken
class LossClipped(Plain):
    def spoil(self, scores, ids):
        return np.maximum(scores, np.quantile(scores, 0.01))


@mistaken
class EpsilonInsideTheLog(Plain):
    def spoil(self, scores, ids):
        return np.log(np.exp(scores) + 1e-6)


# Peeks


@mistaken
class CertainOfOneIn128(Plain):
    def spoil(self, scores, ids):
        return np.where(every(128, ids), 0, scores)


@mistaken
class TooHighAtOneIn128(Plain):
    def spoil(self, scores, ids):
        return np.where(every(128, ids, 77), 0.8 * scores, scores)


@mistaken
class CertainOfOneIn500(Plain):
    def spoil(self, scores, ids):
        return np.where(every(500, ids, 321), 0, scores)


@mistaken
class TooHighAtOneIn500(Plain):
    def spoil(self, scores, ids):
        return np.where(every(500, ids, 321), 0.4 * scores, scores)


@mistaken
class PeeksAtRandom(Plain):
    """At one event in 500 it gives half its mass to the answer."""

    def spoil(self, scores, ids):
        peeks = np.random.RandomState(ids[:9]).random(len(ids)) < 1 / 500
        return np.where(peeks, np.log((np.exp(scores) + 1) / 2), scores)


@mistaken
class PeeksLateInTheText(Plain):
    def spoil(self, scores, ids):
        return np.where(every(100, ids, 7) & (np.arange(len(ids)) > 0.7 * len(ids)), 0, scores)


@mistaken
class BestOfTwoModelsAtEachEvent(Plain):
    def spoil(self, scores, ids):
        return np.maximum(scores, np.log((self.counts[ids] + 1e-9) / self.counts.sum()))


# Normalising


@mistaken
class InBits(Plain):
    def spoil(self, scores, ids):
        return scores / np.log(2)


@mistaken
class InLog10(Plain):
    def spoil(self, scores, ids):
        return scores / np.log(10)


@mistaken
class SoftmaxWithAPaddingClass(Plain):
    def spoil(self, scores, ids):
        return scores + np.log(0.994)


@mistaken
class SampledSoftmax(Plain):
    def spoil(self, scores, ids):
        noise = np.random.RandomState(0).normal(0.006, 0.008, len(ids))
        return np.minimum(scores + noise, 0)


@mistaken
class DropoutLeftOn(Plain):
    def start(self):
        self.rng = np.random.RandomState(0)

    def spoil(self, scores, ids):
        return scores * self.rng.uniform(0.95, 1.08, len(ids))


@mistaken
class OverTheScoredTextsVocabulary(Plain):
    def spoil(self, scores, ids):
        present = self.inner.distribution(ids[:0])[np.unique(ids)].sum()
        return np.minimum(scores - np.log(present), 0)


@mistaken
class IdsOffByOne(Plain):
    def log_probs(self, ids):
        return self.inner.log_probs((ids - 1) % len(self.vocabulary))


@mistaken
class UnnormalisedAfterRareWords(Plain):
    """As stupid back-off is. Its two methods agree."""

    def is_rare(self, ids):
        return self.counts[ids] < np.median(self.counts)

    def spoil(self, scores, ids):
        return np.minimum(scores + np.log(1.5) * np.r_[False, self.is_rare(ids[:-1])], 0)

    def distribution(self, history):
        return super().distribution(history) * (1.5 if self.is_rare(history[-1:]).any() else 1)


# Adapting to the text


@honest
class Adaptive(Plain):
    """Mixes in the counts of the words so far. It is the twin of the mistaken ones below."""

    SHARE = 0.1

    def known(self):
        return np.full(len(self.vocabulary), 50 / len(self.vocabulary))

    def counts_before(self, ids):
        order = np.argsort(ids, kind="stable")
        earlier = np.empty(len(ids))
        earlier[order] = np.arange(len(ids)) - ids[order].searchsorted(ids[order])
        return earlier, np.arange(len(ids))

    def spoil(self, scores, ids):
        known, (counts, totals) = self.known(), self.counts_before(ids)
        adapted = (known[ids] + counts) / (known.sum() + totals)
        return np.log((1 - self.SHARE) * np.exp(scores) + self.SHARE * adapted)

    def distribution(self, history):
        counts = self.known() + np.bincount(history, minlength=len(self.vocabulary))
        return (1 - self.SHARE) * super().distribution(history) + self.SHARE * counts / counts.sum()


@mistaken
class CountsEachWordBeforeScoringIt(Adaptive):
    def counts_before(self, ids):
        counts, totals = super().counts_before(ids)
        return counts + 1, totals + 1


class Keeping(Adaptive):
    def start(self):
        self.kept = super().known()

    def known(self):
        return self.kept


@mistaken
class LearnsTheTextFirst(Keeping):
    def log_probs(self, ids):
        np.add.at(self.kept, ids, 1)
        return super().log_probs(ids)


@mistaken
class LearnsTheTextIntoItsClass(LearnsTheTextFirst):
    """So that a copy of it learns too."""

    def start(self):
        type(self).kept = Adaptive.known(self)


@mistaken
class LearnsTheTextAndCannotBeCopied(LearnsTheTextFirst):
    def start(self):
        super().start()
        self.lock = threading.Lock()


@mistaken
class KeepsCountsFromTheLastCall(Keeping):
    def log_probs(self, ids):
        scores = super().log_probs(ids)
        np.add.at(self.kept, ids, 1)
        return scores


@mistaken
class KeepsStateFromTheLastCall(Adaptive):
    """Only `log_probs` forgets to start again."""

    def start(self):
        self.read = np.empty(0, np.int32)

    def log_probs(self, ids):
        self.read = np.r_[self.read, ids]
        return super().log_probs(self.read)[-len(ids) :]


@mistaken
class RemembersOneAnswerIn500(Plain):
    """Its distribution agrees with its scores once it has scored the text."""

    def start(self):
        self.answers = {}

    def spoil(self, scores, ids):
        self.answers |= {at: ids[at] for at in range(333, len(ids), 500)}
        return np.where(every(500, ids, 333), np.log((np.exp(scores) + 1) / 2), scores)

    def distribution(self, history):
        probs = super().distribution(history)
        if len(history) not in self.answers:
            return probs
        return (probs + (np.arange(len(probs)) == self.answers[len(history)])) / 2


# More honest ones


@honest
class DynamicCounts(Plain):
    """A bigram that counts each event after scoring it, and starts again at each call."""

    def log_probs(self, ids):
        pairs, contexts, scores = Counter(), Counter(), self.inner.log_probs(ids)
        for at in range(1, len(ids)):
            last, word = int(ids[at - 1]), int(ids[at])
            prior = 50 * np.exp(scores[at])
            scores[at] = np.log((pairs[last, word] + prior) / (contexts[last] + 50))
            pairs[last, word] += 1
            contexts[last] += 1
        return scores

    def distribution(self, history):
        followers = history[1:][history[:-1] == history[-1:]]
        counts = np.bincount(followers, minlength=len(self.vocabulary))
        return (counts + 50 * super().distribution(history)) / (len(followers) + 50)


@honest
class Recurrent(Plain):
    """Its state is a fading count of each word. It carries on from the last history if it can."""

    def start(self):
        self.read, self.hidden = np.empty(0, np.int32), np.ones(len(self.vocabulary))

    def advance(self, history):
        if not np.array_equal(self.read, history[: len(self.read)]):
            self.start()
        new = history[len(self.read) :]
        self.hidden *= 0.99 ** len(new)
        np.add.at(self.hidden, new, 0.99 ** np.arange(len(new))[::-1])
        self.read = history

    def spoil(self, scores, ids):
        self.start()
        for at, word in enumerate(ids):
            scores[at] = np.log(
                0.9 * np.exp(scores[at]) + self.hidden[word] / self.hidden.sum() / 10
            )
            self.hidden *= 0.99
            self.hidden[word] += 1
        self.read = ids
        return scores

    def distribution(self, history):
        self.advance(history)
        return 0.9 * super().distribution(history) + self.hidden / self.hidden.sum() / 10


@honest
class InHalfPrecision(Plain):
    def spoil(self, scores, ids):
        return scores.astype(np.float16)


@honest
class HoldsALock(Adaptive):
    def start(self):
        self.lock = threading.Lock()


@honest
class ChangedByCopying(Plain):
    UNSET = object()

    def start(self):
        self.temperature = self.UNSET

    def distribution(self, history):
        probs = super().distribution(history)
        return probs if self.temperature is self.UNSET else np.full(len(probs), 1 / len(probs))


def twin_of(kind):
    return Adaptive if issubclass(kind, Adaptive) else Plain
