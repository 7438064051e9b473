"""Encoder-decoders at work, word by word: finding translations, and scoring given ones."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.tokens import EOS
from lmduel.decoding.beam import Extend, beam_search
from lmduel.neural.devices import tf32, upload
from lmduel.tasks.translation.encoder_decoder import EncoderDecoder, Memory
from lmduel.tasks.translation.sentences import Sentences, batches_by_length

_HYPOTHESES_AT_ONCE, _SCORED_AT_ONCE = 256, 2048


@torch.no_grad()
@tf32(allowed=False)
def search(
    networks: Sequence[EncoderDecoder], weights: Array, sources: Sentences, width: int, ratio: float
) -> list[Ids]:
    """Each source's translation that is likeliest word for word, since more words only cost more.

    `ratio` is how many target words training had for each source word.
    """
    found = [np.empty(0, np.int32)] * len(sources)
    costs, order = np.full(len(sources), width), np.arange(len(sources))
    batches = batches_by_length(sources, costs, _HYPOTHESES_AT_ONCE, order)
    for done, numbers in enumerate(batches):
        progress.report("translating", done / len(batches))
        extend = _extender(networks, weights, sources.padded(numbers, EOS), width)
        longest = 2 * ratio * sources.lengths[numbers] + 10
        for number, beam in zip(numbers, beam_search(extend, longest, width, EOS), strict=True):
            best = max(beam, key=lambda one: one.log_prob / len(one.words))
            found[number] = best.words[best.words != EOS]
    return found


def _extender(
    networks: Sequence[EncoderDecoder], weights: Array, source: Array, width: int
) -> Extend:
    device, bos = networks[0].device, networks[0].output.words
    memories = [network.encode(upload(source, device)) for network in networks]

    def extend(parents: Array, words: Array | None) -> tuple[Array, Array]:
        last = np.full(len(parents), bos) if words is None else words
        probs = torch.zeros(len(parents), bos, device=device)
        for at, network in enumerate(networks):
            hidden, memories[at] = _advance(network, memories[at], parents, last)
            probs.add_(network.output.logits(hidden).softmax(dim=1), alpha=weights[at])
        best = probs.topk(min(width, bos))
        return best.indices.cpu().numpy(), best.values.log().cpu().numpy()

    return extend


@torch.no_grad()
@tf32(allowed=False)
def log_probs(
    network: EncoderDecoder, sources: Sentences, targets: Sentences, source_of: Array
) -> Floats:
    """Of each target, or 0 if its source is empty. Targets that begin alike share that work."""
    totals, words, device = np.zeros(len(targets)), network.output.words, network.device
    score, costs = network.output.scorer(len(targets.ids)), np.bincount(source_of)
    for numbers in batches_by_length(sources, costs, _SCORED_AT_ONCE, np.arange(len(sources))):
        memory = network.encode(upload(sources.padded(numbers, EOS), device))
        going = np.flatnonzero(np.isin(source_of, numbers))
        wanted = np.pad(targets.padded(going, EOS), ((0, 0), (0, 1)), constant_values=EOS)
        # A prefix is a row of the last step and one more word. At first that is a source and <s>.
        parents, last = np.arange(len(numbers)), np.full(len(numbers), words)
        prefix_of = numbers.searchsorted(source_of[going])
        while len(going):
            hidden, memory = _advance(network, memory, parents, last)
            longer, longer_of = np.unique(prefix_of * words + wanted[:, 0], return_inverse=True)
            parents, last = np.divmod(longer, words)
            totals[going] += score(hidden[upload(parents, device)], upload(last, device))[longer_of]
            is_open, goes_on = last != EOS, wanted[:, 0] != EOS
            parents, last = parents[is_open], last[is_open]
            prefix_of = (np.cumsum(is_open) - 1)[longer_of[goes_on]]
            going, wanted = going[goes_on], wanted[goes_on, 1:]
    return totals


def _advance(
    network: EncoderDecoder, memory: Memory, parents: Array, words: Array
) -> tuple[Tensor, Memory]:
    rows, previous = (upload(one.astype(np.int64), network.device) for one in (parents, words))
    hidden, memory = network.decode(
        previous[:, None], [one.index_select(0, rows) for one in memory]
    )
    return hidden[:, 0], memory
