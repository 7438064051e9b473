"""What a residual network's softmax multiplies its terms by."""

from collections.abc import Callable

from torch import Tensor

from lmduel._util.arrays import Array

Prior = Callable[[int, int, Tensor], Tensor]
"""(low, high, words) -> what multiplies exp(logit) of those words for those events."""
Priors = Callable[[Array], Prior]
"""From the positions of some events in a text to their prior."""
