"""A user's own `nn.Module` as a model, trained by our loop."""

from abc import abstractmethod
from typing import ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import ModelError
from lmduel.neural.family import NeuralModel
from lmduel.neural.network import Network
from lmduel.neural.output.layer import OutputLayer
from lmduel.neural.settings import WIDEST, LanguageModelSettings, Plan, Recipe
from lmduel.neural.windowed import WindowedNetwork


class TorchSettings(LanguageModelSettings):
    context: int = Field(default=64, ge=2, le=WIDEST)  # the most tokens that the module is given
    stride: int | None = Field(default=None, ge=1)  # half of that, if None
    recipe: Recipe = "adam"

    usual_rate: ClassVar[float] = 3e-3

    @model_validator(mode="after")
    def _windows_leave_no_gap(self) -> Self:
        if self.stride and self.stride > self.context:
            raise ValueError(f"stride={self.stride} is beyond context={self.context}")
        return self

    def planned(self, tokens: int, parameters: int) -> Plan:
        """A batch holds a whole window, or the last positions would be scored but never trained."""
        batch = max(super().planned(tokens, parameters).batch, self.context)
        widened = self.model_copy(update={"batch": batch})
        return LanguageModelSettings.planned(widened, tokens, parameters)


class TorchModel(NeuralModel):
    """Subclass it with `build`. It gets training, saving, scoring, `cache=` and `dynamic=`."""

    Keys = TorchSettings
    settings: TorchSettings

    @abstractmethod
    def build(self) -> nn.Module:
        """A causal module from ids (batch, length) to the next word's logits at each place."""

    def new_network(self) -> Network:
        return _ModuleNetwork(self.vocabulary, self.settings, self.build())


class _GivenLogits(OutputLayer):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.words = words

    def logits(self, hidden: Tensor) -> Tensor:
        return hidden.clone()


class _ModuleNetwork(WindowedNetwork):
    replayable = False  # its Python may do anything

    def __init__(self, vocabulary: Vocabulary, settings: TorchSettings, module: nn.Module) -> None:
        super().__init__(vocabulary, settings.context, settings.stride or settings.context // 2)
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise ModelError("build() must return a torch.nn.Module that has parameters")
        self.module, self.output = module, _GivenLogits(len(vocabulary))

    @property
    def block_size(self) -> int:
        return 2**24 // len(self.vocabulary) + 1  # its output is as wide as the vocabulary

    def forward(self, ids: Tensor) -> Tensor:
        found = self.module(ids)
        logits = getattr(found, "logits", found)  # as transformers' models return them
        wanted = (*ids.shape, len(self.vocabulary))
        if not isinstance(logits, Tensor) or logits.shape != wanted:
            given = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise ModelError(f"the module must return logits of shape {wanted}, not {given}")
        return logits.flatten(0, 1)
