"""A sampled-softmax loop as a careful user would write it in stock PyTorch: the baseline to beat.

It trains the layers of one of our networks, which are plain torch, from the same initial weights
and on the same batches. It is compiled, apart from nn.LSTM, which torch leaves to oneDNN.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lmduel.neural.dropout import Dropout

NEGATIVES, WARM_UP_STEPS = 640, 50


class SampledLoss(nn.Module):
    def __init__(self, network, draw_probs):
        super().__init__()
        self.body = body = copy.deepcopy(network)
        is_tied = body.output.vectors is body.embedding
        body.embedding = _stock_embedding(body.embedding)
        self.vectors = body.embedding if is_tied else _stock_embedding(body.output.vectors)
        self.bias = nn.Parameter(body.output.bias.weight[:, 0].clone())
        del body.output
        for module in list(body.modules()):
            if isinstance(getattr(module, "drop", None), Dropout):
                module.drop = nn.Dropout(module.drop.p)
        self.register_buffer("log_expected", (NEGATIVES * draw_probs).log())

    def forward(self, windows, targets, drawn):
        hidden = self.body(windows)
        target_logit = (hidden * self.vectors(targets)).sum(dim=1) + self.bias[targets]
        bias = self.bias[drawn] - self.log_expected[drawn]
        logits = functional.linear(hidden, self.vectors(drawn), bias).float()
        logits = logits.masked_fill(drawn == targets[:, None], -torch.inf)
        return (torch.logaddexp(logits.logsumexp(dim=1), target_logit) - target_logit).mean()

    def copy_to(self, network):
        """So that both sides are scored by the same code."""
        network.load_state_dict(self.body.state_dict(), strict=False)
        network.output.vectors.weight.copy_(self.vectors.weight.detach())
        network.output.bias.weight[:, 0] = self.bias.detach()


def _stock_embedding(ours):
    return nn.Embedding.from_pretrained(ours.weight.clone(), freeze=False)


def sampled_loop(trainer, learning_rate, weight_decay, bf16=False):
    """A function that trains `trainer`'s network and gives its weights. It is compiled already."""
    network, ids, length = trainer.network, trainer.data.train, trainer.length
    weights = torch.from_numpy(np.bincount(ids, minlength=len(network.vocabulary)) + 0.5) ** 0.75
    draw_probs = (weights / weights.sum()).float()
    loss = SampledLoss(network, draw_probs).train()
    compiled, initial = torch.compile(loss, dynamic=False), copy.deepcopy(loss.state_dict())
    matrices = [weight for weight in loss.parameters() if weight.dim() > 1]
    vectors = [weight for weight in loss.parameters() if weight.dim() == 1]
    inner = [weight for weight in loss.parameters() if len(weight) < len(draw_probs)]

    def rate_share(step):
        return min(1, (step + 1) / WARM_UP_STEPS) * (1 - step / trainer.steps)

    def train(steps=None):
        torch.manual_seed(0)
        loss.load_state_dict(initial)
        groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0}]
        optimizer = torch.optim.AdamW(groups, learning_rate, weight_decay=weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_share)
        for epoch in range(1 if steps else trainer.plan.epochs):
            starts = trainer.batches(epoch)[:steps]
            places = (starts[..., None] + np.arange(length)).reshape(len(starts), -1) % len(ids)
            drawn = torch.multinomial(draw_probs, len(starts) * NEGATIVES, replacement=True)
            windows, targets = network.windows(ids, starts, length), torch.tensor(ids[places])
            loss.body.hidden_state = []
            batches = zip(windows, targets.long(), drawn.view(len(starts), -1), strict=True)
            for step, batch in enumerate(batches):
                # A hidden state changes shape in the first steps, which are not worth compiling.
                with torch.autocast("cpu", enabled=bf16):
                    mean = compiled(*batch) if step > 2 else loss(*batch)
                optimizer.zero_grad()
                mean.backward()
                if trainer.settings.clip:
                    nn.utils.clip_grad_norm_(inner, trainer.settings.clip)
                optimizer.step()
                schedule.step()
        loss.copy_to(network)
        return network.state_dict()

    train(steps=8)
    return train
