"""Our networks on a GPU, with all that stock PyTorch offers for speed: the baselines to beat.

Each job returns a function that does a round of it and gives its loss, and that round's tokens.
"""

from typing import NamedTuple

import numpy as np
import torch
from stock_torch import BATCH, StockNPLM, examples
from torch import nn
from torch.nn import functional

from lmduel.neural.output.cross_entropy import sampled_cross_entropy
from lmduel.neural.output.sampler import Sampler
from lmduel.neural.transformer import TransformerNetwork, TransformerSettings

GRAPH_STEPS = 32  # as many as lmduel replays at once
AUTOTUNE = "max-autotune-no-cudagraphs"
WINDOWS_AT_ONCE = 32


class Speedups(NamedTuple):
    """Beyond a compiled forward and backward pass in bfloat16."""

    graph: bool = True
    mode: str | None = None  # of torch.compile
    compiled_update: bool = False  # or else AdamW is the fused one


def adamw(weights, learning_rate, how):
    return torch.optim.AdamW(weights, learning_rate, fused=not how.compiled_update, capturable=True)


def trainer(network, optimizers, epoch, how, clipped=(), state=()):
    """`epoch()` gives tensors (steps, ...). `network` maps a step's to its loss and new state."""
    torch.set_float32_matmul_precision("high")
    forward = torch.compile(network, dynamic=False, mode=how.mode)

    def update():
        if clipped:
            nn.utils.clip_grad_norm_(clipped, 1)
        for optimizer in optimizers:
            optimizer.step()

    update = torch.compile(update) if how.compiled_update else update

    def steps(*block):
        for batch in zip(*block, strict=True):
            network.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                loss, *new_state = forward(*batch, *state)
            loss.backward()
            update()
            if state:
                torch._foreach_copy_(state, new_state)
        return loss.detach()

    first = epoch()
    blocks = len(first[0]) // GRAPH_STEPS
    run = replayed(steps, [part[:GRAPH_STEPS].clone() for part in first]) if how.graph else steps

    def train():
        parts = [part.split(GRAPH_STEPS)[:blocks] for part in epoch()]
        losses = [run(*block) for block in zip(*parts, strict=True)]
        return losses[-1].item()

    return train, blocks * GRAPH_STEPS * BATCH


def replayed(function, inputs):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function(*inputs)
    with torch.cuda.graph(graph, stream=stream):
        output = function(*inputs)

    def replay(*given):
        for recorded, tensor in zip(inputs, given, strict=True):
            recorded.copy_(tensor)
        graph.replay()
        return output

    replay.keeps = function  # a graph holds no reference to its tensors
    return replay


class PaddedNPLM(StockNPLM):
    """The same model, with an output layer of a shape that the matrix units like."""

    def __init__(self, size, n, h, m, multiple):
        super().__init__(size, n, h, m, direct=False)
        self.padding = -h % multiple
        self.output = nn.Linear(h + self.padding, size + -size % 128)
        with torch.no_grad():
            self.embedding.weight.normal_(0, 0.1)
            self.output.bias[size:] = -1e4  # the words that do not exist

    def forward(self, contexts, targets):
        hidden = torch.tanh(self.hidden(self.embedding(contexts).flatten(1)))
        logits = self.output(functional.pad(hidden, (0, self.padding)))
        return [functional.cross_entropy(logits.float(), targets)]


def train_mlp9(corpus, how, multiple):
    """`h` is padded to that multiple."""
    words = len(corpus.vocabulary)
    network = PaddedNPLM(words, n=5, h=100, m=30, multiple=multiple).cuda()
    parts = [part.cuda() for part in examples(corpus.train, words, 5)]
    steps = len(corpus.train) // BATCH

    def epoch():
        order = torch.randperm(len(corpus.train), device="cuda")[: steps * BATCH].view(steps, BATCH)
        return [part[order] for part in parts]

    return trainer(network, [adamw(network.parameters(), 3e-3, how)], epoch, how)


class StockTransformer(nn.Module):
    """The default Transformer's own layers, which are plain torch, and its sampled softmax."""

    def __init__(self, vocabulary, settings, counts, draw_probs):
        super().__init__()
        ours = TransformerNetwork(vocabulary, settings)
        self.layers, self.norm, self.drop = ours.layers, ours.norm, ours.drop
        self.vectors = nn.Parameter(ours.embedding.weight.clone())
        self.bias = nn.Parameter(torch.tensor(counts / counts.sum()).float().log())
        self.register_buffer("log_draw_probs", torch.tensor(draw_probs).float().log())
        penalty = ours._distance_penalty(settings.context, ours.sequence_length)
        self.register_buffer("penalty", penalty.bfloat16())

    def forward(self, ids, targets, drawn, *state):
        x, new_state = self.drop(self.vectors[ids]), []
        for depth, layer in enumerate(self.layers):
            x, *layer_state = layer(x, self.penalty, state[4 * depth : 4 * depth + 4])
            new_state += [one.detach().contiguous() for one in layer_state]
        hidden, targets = self.drop(self.norm(x)).flatten(0, 1), targets.flatten()
        target_logit = (hidden * self.vectors[targets]).sum(dim=1) + self.bias[targets]
        candidates = self.vectors[drawn], self.bias[drawn] - self.log_draw_probs[drawn]
        loss = sampled_cross_entropy(hidden, target_logit, *candidates, targets, drawn, None)
        return [loss / len(targets), *new_state]


def train_transformer(corpus, how, recipe):
    settings, length = TransformerSettings(), TransformerNetwork.sequence_length
    counts = np.bincount(corpus.train, minlength=len(corpus.vocabulary)).clip(0.5)
    sampler, rng = Sampler(counts, settings.negatives), np.random.default_rng(0)
    network = StockTransformer(corpus.vocabulary, settings, counts, sampler.probs).cuda()
    sequences, steps = BATCH // length, (len(corpus.train) - 1) // BATCH
    ids = torch.from_numpy(corpus.train).long().cuda()
    texts = [ids[k:][: steps * BATCH].view(sequences, steps, -1).transpose(0, 1) for k in (0, 1)]
    batches = [text.contiguous() for text in texts] + [ids.new_tensor(sampler.draw(rng, steps))]

    inner = [*network.layers.parameters(), *network.norm.parameters()]
    matrices = [weight for weight in inner if weight.dim() == 2 and recipe == "muon"]
    others = [weight for weight in network.parameters() if weight not in set(matrices)]
    optimizers = [adamw(others, 3e-3, how)]
    if matrices:
        optimizers += [torch.optim.Muon(matrices, 3e-3, ns_steps=4, adjust_lr_fn="match_rms_adamw")]
    past = sequences, settings.heads, settings.context, settings.m // settings.heads
    parts = [(past, torch.bfloat16)] * 2 + [((sequences, 1, settings.m), torch.float32)] * 2
    state = [torch.zeros(shape, dtype=kind).cuda() for shape, kind in parts * settings.layers]
    return trainer(network, optimizers, lambda: batches, how, inner, state)


class PaddedPretrained(nn.Module):
    """With a vocabulary of whole tiles, and causal attention that is never given a mask."""

    def __init__(self, folder):
        from transformers import AttentionInterface, AutoModelForCausalLM
        from transformers.integrations.sdpa_attention import sdpa_attention_forward

        super().__init__()
        AttentionInterface.register("unmasked", sdpa_attention_forward)
        self.model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="unmasked")
        self.words = self.model.config.vocab_size
        self.model.resize_token_embeddings(pad_to_multiple_of=128, mean_resizing=False)

    def losses(self, ids, targets):
        """Of the last places of each window."""
        logits = self.model(ids, use_cache=False, logits_to_keep=targets.shape[1]).logits.float()
        exists = torch.arange(logits.shape[2], device=ids.device) < self.words
        logits = torch.where(exists, logits, -torch.inf).flatten(0, 1)
        return functional.cross_entropy(logits, targets.flatten(), reduction="none")

    def forward(self, ids, targets):
        return [self.losses(ids, targets).mean()]


def fine_tune(folder, ids, how):
    network, ids = PaddedPretrained(folder).cuda().train(), torch.from_numpy(ids).cuda()
    windows = [text.view(-1, 1, BATCH) for text in (ids.roll(1), ids)]
    weights = list(network.parameters())
    return trainer(network, [adamw(weights, 5e-5, how)], lambda: windows, how, weights)


def score(folder, ids, dtype, stride):
    """Windows of 1,024 tokens. Products of float32 are rounded to TF32."""
    torch.set_float32_matmul_precision("high")
    network = PaddedPretrained(folder).to("cuda", dtype).eval()
    losses = torch.compile(network.losses, dynamic=False)
    windows = torch.from_numpy(ids).cuda().unfold(0, BATCH + 1, stride)
    windows = windows[: len(windows) // WINDOWS_AT_ONCE * WINDOWS_AT_ONCE]
    batches = [
        (some[:, :-1].contiguous(), some[:, -stride:].contiguous())
        for some in windows.split(WINDOWS_AT_ONCE)
    ]

    @torch.no_grad()
    def run():
        return torch.cat([losses(*batch) for batch in batches]).mean().item()

    return run, len(windows) * stride
