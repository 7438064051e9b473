"""What rescoring did to the word error rate."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ErrorRates:
    """Shares of the references' words. Intervals are at 95%, and None for too few lists."""

    before: float  # of the hypotheses that the existing scores put first
    after: float
    oracle: float  # of the best hypothesis in each list
    after_low: float | None
    after_high: float | None
    change: float
    change_low: float | None
    change_high: float | None
    model_weight: float
    word_penalty: float
    lists: int
    words: int

    def __str__(self) -> str:
        change = f"{100 * self.change:+.2f} points"
        if self.change_low is not None and self.change_high is not None:
            change += (
                f", 95% interval {100 * self.change_low:+.2f} to {100 * self.change_high:+.2f}"
            )
        return (
            f"the word error rate goes from {self.before:.2%} to {self.after:.2%} ({change}); "
            f"the best of each list would give {self.oracle:.2%}"
        )
