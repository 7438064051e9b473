"""A model of `transformers` as a body and a head. What it does is tried, and not assumed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars
from torch import Tensor, nn

from lmduel.errors import InputError
from lmduel.neural.pretrained.files import PretrainedFiles


class Body(nn.Module):
    """From ids (sequences, length) to what the head is given (sequences x length, width)."""

    def __init__(self, module: nn.Module, field: str) -> None:
        super().__init__()
        self.module, self.field = module, field

    def forward(self, ids: Tensor, use_cache: bool = False, **more: Any) -> Tensor:
        found = self.module(input_ids=ids, use_cache=use_cache, return_dict=True, **more)
        return getattr(found, self.field).flatten(0, 1)


def load(files: PretrainedFiles) -> Any:
    """In float32, from the files that are already here."""
    files.require_causal()
    files.require_plain_weights()
    files.fetch_weights()
    if (kind := files.config.get("model_type")) is None:
        raise InputError(f"the config.json of {files.name} has no model_type")
    try:
        with _quietly():
            config = transformers.AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                files.folder,
                config=config,
                # A config may name a kernel on the hub, which would be downloaded and run.
                attn_implementation=None,
                experts_implementation=None,
                dtype=torch.float32,
                trust_remote_code=False,
                use_safetensors=True,
                local_files_only=True,
                output_loading_info=True,
            )
    except Exception as error:  # each architecture and format has errors of its own
        reason = str(error).strip().partition("\n")[0][:200]
        if "auto_map" in files.config:
            reason = "it needs code of its own, which lmduel never runs"
        raise InputError(f"transformers cannot load {files.name}, a {kind}: {reason}") from None
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{files.name} lacks weights that a causal model needs: {missing[0]}")
    return model.eval()


@torch.no_grad()
def body_and_head(model: Any, name: str, sample: Tensor) -> tuple[Body, nn.Module]:
    """A model that scales or caps its logits stays whole, under a head that does nothing."""
    whole, half = Body(model, "logits"), sample.shape[1] // 2
    with _quietly():
        logits, early = whole(sample), whole(sample[:, :half])
    if not torch.allclose(logits[:half].log_softmax(1), early.log_softmax(1), atol=1e-2):
        raise InputError(f"{name} looks at later tokens; name a causal model")
    body, head = Body(model.base_model, "last_hidden_state"), model.get_output_embeddings()
    try:
        if type(head) is nn.Linear and torch.equal(head(body(sample)), logits):
            return body, head
    except (AttributeError, RuntimeError):  # more than a linear layer follows its base
        pass
    return whole, nn.Identity()


@contextmanager
def _quietly() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    hub_was_quiet = are_progress_bars_disabled()  # transformers sets that too
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
        if hub_was_quiet:
            disable_progress_bars()
