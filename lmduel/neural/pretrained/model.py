"""A causal model from Hugging Face, as it is or fine-tuned. torch is imported only to run it."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.memory import require_memory
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.model import State, Training
from lmduel.neural.family import NeuralModel
from lmduel.neural.pretrained.files import PretrainedFiles
from lmduel.neural.settings import Plan, Recipe, TrainingSettings

if TYPE_CHECKING:
    from lmduel.neural.pretrained.network import PretrainedNetwork

_USUAL_CONTEXT = 1024
_SCORING_BYTES, _TUNING_BYTES = 7, 24  # for each weight
_SAMPLE_EVENTS = 5000


class PretrainedSettings(TrainingSettings):
    model: str | Path  # a name on the hub, or a folder
    revision: str | None = None
    context: int | None = Field(default=None, ge=2)
    stride: int | None = Field(default=None, ge=1)
    epochs: int = Field(default=0, ge=0)
    recipe: Recipe = "adam"

    usual_rate: ClassVar[float] = 5e-5
    usual_decay: ClassVar[float] = 0.01

    @property
    def is_frozen(self) -> bool:
        return not self.epochs

    def files(self) -> PretrainedFiles:
        files = PretrainedFiles.of(self.model, self.revision)
        if self.revision and not files.commit and self.revision != files.revision:
            raise InputError(
                f"the files in {self.model} have changed: their revision is {files.revision}, "
                f"not {self.revision}"
            )
        return files

    def pinned(self, files: PretrainedFiles) -> Self:
        """With nothing left to the hub, the working folder or the defaults."""
        longest = files.longest_context
        context = self.context or min(longest or _USUAL_CONTEXT, _USUAL_CONTEXT)
        if longest and context > longest:
            raise InputError(f"context={context} is beyond the {longest:,} tokens of {self.model}")
        stride = self.stride or context * 3 // 4
        if stride > context:
            raise InputError(f"stride={stride} is beyond context={context}, and would skip tokens")
        model = self.model if files.commit else files.folder.absolute()
        changes = {"model": model, "revision": files.revision, "context": context, "stride": stride}
        return self.model_copy(update=changes)

    def planned(self, tokens: int, parameters: int) -> Plan:
        """The usual fine-tuning: a small rate, and little decay, which would undo pretraining."""
        assert self.context
        decay = self.usual_decay if self.decay is None else self.decay
        batch, rate = self.batch or self.context, self.rate or self.usual_rate
        return Plan(epochs=self.epochs, batch=batch, rate=rate, decay=decay)

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        progress.report(f"fetching {self.model}")
        weights = PretrainedFiles.of(self.model, self.revision).weight_count()
        each = _SCORING_BYTES if self.is_frozen else _TUNING_BYTES
        require_memory(each * weights, f"a model of {weights:,} weights", "use a smaller one")


class Pretrained(NeuralModel):
    settings: PretrainedSettings

    def new_network(self) -> "PretrainedNetwork":
        files = self.settings.files()  # first, since it tells of a missing extra
        from lmduel.neural.pretrained.network import PretrainedNetwork

        settings = self.settings.pinned(files)
        assert settings.context and settings.stride
        return PretrainedNetwork(self.vocabulary, files, settings.context, settings.stride)

    def fit(self, data: Training) -> None:
        from lmduel.neural.devices import choose_device

        if self.settings.is_frozen:
            self.network = self.new_network().to(choose_device(data.device, self.notes))
            self.details["device"] = self.network.device_name()
        else:
            super().fit(data)
        self.details["pretrained"] = self.settings.model_dump(
            mode="json", include={"model", "revision", "context", "stride"}
        )
        self.notes.append(f"pretrained: {self.settings.model} at revision {self.settings.revision}")
        if handicap := _handicap(self.vocabulary, data.train):
            self.notes.append(
                f"this text is {handicap}, which puts a pretrained model at a disadvantage; give "
                "it the text as written, without --lowercase or --tokenizer, as sotu-raw does"
            )
        if self.vocabulary.eos >= 0 and not self.network.tokens.cuts_lines_as_in_a_text():
            self.notes.append(
                "its tokeniser cuts the ends of lines otherwise in a whole text than line by line, "
                "which costs it some bits on each line"
            )

    def distributions(self, ids: Ids, places: Array) -> Iterator[Floats]:
        return self.network.distributions(ids, places)

    def state(self) -> State:
        """Only weights that fine-tuning changed are stored."""
        return {} if self.settings.is_frozen else super().state()

    @cached_property
    def network(self) -> "PretrainedNetwork":
        if self.settings.is_frozen:
            self._restored = None
            return self.new_network()
        return super().network  # type: ignore[return-value]


def _handicap(vocabulary: Vocabulary, train: Ids) -> str:
    """How the text differs from what people write. Files often come that way, so it is read."""
    ids = train[:_SAMPLE_EVENTS].tolist()
    names = [vocabulary.words[word] for word in ids if word not in (UNK, vocabulary.eos)]
    (text,) = vocabulary.tokenizer.join([names])
    has_capitals = any(word.istitle() for word in re.findall(r"\w{2,}", text))
    apart, attached = (len(re.findall(marks, text)) for marks in (r"\w [.,]", r"\w[.,]"))
    found = {
        "lower-cased": text != text.upper() and not has_capitals,
        "tokenised": vocabulary.tokenizer.name in ("words", "news") or apart > attached,
    }
    return " and ".join(name for name, is_so in found.items() if is_so)
