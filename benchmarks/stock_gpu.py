"""The NPLM on a GPU, with all that stock PyTorch offers for speed: the baseline to beat."""

import torch
from stock_torch import BATCH, StockNPLM
from torch import nn
from torch.nn import functional

GRAPH_STEPS = 32  # as many as lmduel replays at once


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
        return functional.cross_entropy(logits.float(), targets)


def trainer(network, contexts, targets, *, mode, compile_optimizer):
    """A function that shuffles and trains for an epoch of whole graphs, and its number of steps."""
    forward = torch.compile(network, dynamic=False, mode=mode)
    optimizer = torch.optim.AdamW(
        network.parameters(), 3e-3, fused=not compile_optimizer, capturable=True
    )
    update = torch.compile(optimizer.step) if compile_optimizer else optimizer.step
    chosen = torch.randint(len(targets), (GRAPH_STEPS, BATCH), device="cuda")

    def steps():
        for batch in zip(contexts[chosen], targets[chosen], strict=True):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                loss = forward(*batch)
            loss.backward()
            update()
        return loss.detach()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        steps()
    with torch.cuda.graph(graph, stream=stream):
        last_loss = steps()
    graphs = len(targets) // chosen.numel()

    def train():
        order = torch.randperm(len(targets), device="cuda")[: graphs * chosen.numel()]
        for batches in order.view(graphs, *chosen.shape):
            chosen.copy_(batches)
            graph.replay()
        return last_loss.item()

    train.keeps = optimizer, contexts, targets  # a graph holds no reference to its tensors
    return train, graphs * GRAPH_STEPS
