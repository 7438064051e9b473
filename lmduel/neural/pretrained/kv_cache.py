"""The keys and values of the last window, so that a history that shares its start costs less."""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from lmduel.neural.pretrained.loading import Body


class KVCache:
    def __init__(self, body: Body, sample: Tensor) -> None:
        self._body = body
        is_renamed = "cache" in inspect.signature(body.module.forward).parameters
        self._keyword = "cache" if is_renamed else "past_key_values"
        self._last: tuple[Tensor, Tensor, Any] | None = None  # ids, their hidden states, the cache
        self._works = self._goes_back_and_on(sample)

    def read(self, window: Tensor) -> Tensor:
        """What the body gives for one window."""
        return self._continued(window) if self._works else self._body(window)

    def _continued(self, window: Tensor) -> Tensor:
        last, self._last = self._last, None  # an interrupted call leaves the cache half changed
        earlier, cache, kept = [], DynamicCache(), 0
        if last:
            ids, hidden, last_cache = last
            length = min(ids.shape[1], window.shape[1] - 1)
            kept = int((ids[0, :length] == window[0, :length]).cumprod(0).sum())
            if kept:
                earlier, cache = [hidden[:kept]], last_cache
            if 0 < kept < ids.shape[1]:
                cache.crop(kept - ids.shape[1])
        hidden = torch.cat(
            [*earlier, self._body(window[:, kept:], use_cache=True, **{self._keyword: cache})]
        )
        self._last = window, hidden, cache
        return hidden

    def _goes_back_and_on(self, sample: Tensor) -> bool:
        """A recurrent or hybrid model cannot take tokens back out of its cache."""
        changed = sample.clone()
        changed[:, sample.shape[1] // 2 :] = sample[:, :1]
        try:
            self._continued(changed)
            return torch.allclose(self._continued(sample), self._body(sample), 1e-3, 1e-3)
        except Exception:  # each architecture has errors of its own
            return False
