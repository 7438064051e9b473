"""The NPLM as a careful user would write it in stock PyTorch: the baseline to beat."""

import torch
from torch import nn
from torch.nn import functional

from lmduel._util.compiled import processor_has

BATCH = 1024
HAS_BFLOAT16 = processor_has("avx512bf16")


class StockNPLM(nn.Module):
    def __init__(self, size, n, h, m, direct):
        super().__init__()
        self.direct = direct
        self.embedding = nn.Embedding(size + 1, m)
        self.hidden = nn.Linear((n - 1) * m, h)
        # One product serves U and W, which is faster than two.
        self.output = nn.Linear(h + direct * (n - 1) * m, size)

    def forward(self, contexts, targets):
        x = self.embedding(contexts).flatten(1)
        hidden = torch.tanh(self.hidden(x))
        logits = self.output(torch.cat([hidden, x], 1) if self.direct else hidden)
        return functional.cross_entropy(logits.float(), targets, reduction="none")


def examples(ids, size, n):
    windows = torch.cat([torch.full((n - 1,), size), torch.from_numpy(ids).long()]).unfold(0, n, 1)
    return windows[:, :-1].contiguous(), windows[:, -1].contiguous()


def trainer(network, *, tuned, bf16=False):
    """A function that trains on whole batches. `tuned` adds fused AdamW and torch.compile."""
    optimizer = torch.optim.AdamW(network.parameters(), 5e-3, fused=tuned or None)
    forward = torch.compile(network, dynamic=False) if tuned else network

    def train(contexts, targets):
        for batch in torch.randperm(len(targets) // BATCH * BATCH).split(BATCH):
            with torch.autocast("cpu", enabled=bf16):
                loss = forward(contexts[batch], targets[batch]).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train


def scorer(network, batch, *, tuned, bf16=False):
    forward = torch.compile(network, dynamic=False) if tuned else network

    def score(contexts, targets):
        with torch.no_grad(), torch.autocast("cpu", enabled=bf16):
            pairs = zip(contexts.split(batch), targets.split(batch), strict=True)
            return -torch.cat([forward(*pair) for pair in pairs])

    return score
