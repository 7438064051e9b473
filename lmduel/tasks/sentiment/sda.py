"""A stacked denoising autoencoder, learned from all domains' text, under a linear SVM."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Array
from lmduel._util.memory import require_memory
from lmduel.model import Kind, State, spec_text
from lmduel.neural.settings import WIDEST, Recipe, TrainingSettings
from lmduel.tasks.neural_system import NeuralSystem
from lmduel.tasks.sentiment.classifier import DomainSystem, DomainTraining, Records
from lmduel.tasks.sentiment.svm import Svm, SvmSettings
from lmduel.tasks.system import Conditions

if TYPE_CHECKING:
    from lmduel.tasks.sentiment.denoising import DenoisingLayer


class AutoencoderSettings(TrainingSettings):
    layers: int = Field(default=1, ge=1, le=16)
    h: int = Field(default=1000, ge=1, le=WIDEST)
    mask: float = Field(default=0.8, ge=0, lt=1)  # the share of words that the first layer loses
    noise: float = Field(default=2, ge=0)  # in higher layers, against the size of their inputs
    dropout: float = Field(default=0.3, ge=0, lt=1)
    recipe: Recipe = "adam"
    epochs: int = Field(default=16, ge=1)
    batch: int = Field(default=128, ge=1, le=WIDEST)
    rate: float = Field(default=1.5e-3, gt=0)
    decay: float = Field(default=0.1, ge=0)
    clip: float = Field(default=0, ge=0)

    def with_layers(self, layers: int) -> list[str]:
        keys = self.model_dump(include=set(AutoencoderSettings.model_fields)) | {"layers": layers}
        if layers == 1:
            del keys["noise"]  # so that stacks which differ in it share their first layer
        return [spec_text("autoencoder", keys)] if layers else []

    def builds_on(self) -> list[str]:
        return self.with_layers(self.layers - 1)


class Autoencoder(NeuralSystem["DenoisingLayer"], DomainSystem):
    """The top layer of a stack. Its part is the rest."""

    settings: AutoencoderSettings
    sees = "text"

    def check(self, data: DomainTraining) -> None:
        h, records = self.settings.h, sum(one.shape[0] for one in data.texts)
        needed = h * (24 * max(len(self.vocabulary), h) + 16 * self.settings.layers * records)
        require_memory(needed, "this autoencoder", "lower h or layers")

    def new_network(self) -> "DenoisingLayer":
        from lmduel.tasks.sentiment.denoising import DenoisingLayer

        inputs = self.settings.h if self.parts else len(self.vocabulary)
        return DenoisingLayer(
            inputs, self.settings.h, self.details["domains"], self.settings.dropout
        )

    def fit(self, data: DomainTraining, conditions: Conditions) -> None:
        from lmduel.tasks.sentiment.denoising import MaskedWords, NoisyFeatures

        settings, (text, domains) = self.settings, data.pooled_text()
        self.details |= {"domains": len(data.texts), "size": 1.0}
        layer = self.untrained(conditions)
        below = self.parts[0].layers(text) if self.parts else []
        if below:
            self.train(NoisyFeatures(layer, below[-1], domains, settings.noise), conditions)
        else:
            self.train(MaskedWords(layer, text, domains, settings.mask), conditions)
        self.details["size"] = float(np.sqrt(np.square(self.layers(text)[-1]).mean())) or 1.0

    def layers(self, records: Records) -> list[Array]:
        """The features of each, with a mean square of 1 in training."""
        import torch

        from lmduel.neural.devices import tf32, upload

        below = self.parts[0].layers(records) if self.parts else []
        with torch.no_grad(), tf32(allowed=False):
            if below:
                hidden = self.network.encode(upload(below[-1], self.network.device))
            else:  # as with dropout, all the words weigh what the unmasked ones did
                hidden = self.network.encode(records, 1 - self.settings.mask)
        return [*below, hidden.cpu().numpy() / np.float32(self.details["size"])]

    def outputs(self, inputs: Records) -> State:
        return {"features": np.hstack(self.layers(inputs))}


class SdaSettings(AutoencoderSettings, SvmSettings):
    def builds_on(self) -> list[str]:
        return self.with_layers(self.layers)


class Sda(Svm):
    settings: SdaSettings
    kind: Kind = "neural"
    seeded = True
    centre: Array  # of the source's features. They are never negative, so it is far from 0

    def learn_features(self, data: DomainTraining) -> None:
        self.centre = self.parts[0].outputs(data.sources[0].records)["features"].mean(axis=0)

    def features(self, records: Records) -> Any:
        return self.parts[0].outputs(records)["features"] - self.centre

    def state(self) -> State:
        return super().state() | {"centre": self.centre}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.centre = state["centre"]
