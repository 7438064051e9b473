"""The files of a pretrained model, from a folder or the Hugging Face Hub. None of them is code."""

import hashlib
import importlib.util
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lmduel.corpora.pieces import Pieces
from lmduel.corpora.subwords import read_definition
from lmduel.errors import InputError

_CONFIG, _TOKENIZER = "config.json", "tokenizer.json"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_OLDER_TOKENIZER = "tokenizer_config.json", "tokenizer.model", "vocab.json", "merges.txt"
_ADDED_TOKENS = "added_tokens.json", "special_tokens_map.json"
_CAUSAL = "ForCausalLM", "LMHeadModel", "ForConditionalGeneration"
_CONTEXT_KEYS = "n_positions", "max_position_embeddings", "n_ctx", "max_seq_len", "seq_length"


@dataclass(frozen=True)
class PretrainedFiles:
    """Each is downloaded when it is first needed, and all come from one commit."""

    name: str
    folder: Path
    commit: str | None  # None for a folder of the user's

    @staticmethod
    def of(model: str | Path, revision: str | None) -> "PretrainedFiles":
        if importlib.util.find_spec("transformers") is None:
            raise InputError("a pretrained model needs the hf extra: pip install 'transformers>=5'")
        if Path(model).is_dir():
            if not Path(model, _CONFIG).is_file():
                raise InputError(f"{model} has no {_CONFIG}; give a folder from save_pretrained")
            return PretrainedFiles(str(model), Path(model), None)
        if Path(model).is_absolute() or str(model).startswith("."):
            raise InputError(f"the pretrained model's folder {model} does not exist")
        if not (config := _download(str(model), _CONFIG, revision)):
            at = f" at revision {revision}" if revision else ""
            raise InputError(
                f"{model} is no folder, and could not be downloaded from Hugging Face{at}; "
                "check its name and the connection, and log in if the model is gated"
            )
        return PretrainedFiles(str(model), config.parent, config.parent.name)

    @cached_property
    def revision(self) -> str:
        """The commit, or a hash of all that is read from a folder."""
        if self.commit:
            return self.commit
        digest = hashlib.sha256()
        if_converted = () if self._file(_TOKENIZER) else _ADDED_TOKENS
        for name in (_CONFIG, _TOKENIZER, *_OLDER_TOKENIZER, *if_converted, *self.fetch_weights()):
            if path := self._file(name):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:40]

    @cached_property
    def config(self) -> dict[str, Any]:
        """With the language model's keys on top, where a model has other parts too."""
        config = self._json(_CONFIG)
        text = config.get("text_config") or {}
        return config | {key: value for key, value in text.items() if value is not None}

    def require_causal(self) -> None:
        classes = self.config.get("architectures") or []
        is_other = classes and not any(name.endswith(_CAUSAL) for name in classes)
        if is_other or self.config.get("is_encoder_decoder"):
            what = f"a {classes[0]}" if classes else "an encoder and a decoder"
            raise InputError(
                f"{self.name} is {what}, which does not predict each token from the ones before "
                "it; name a causal model, such as distilbert/distilgpt2"
            )

    def require_plain_weights(self) -> None:
        """transformers would read these other files, which the revision does not cover."""
        if "transformers_weights" in self.config or (self.folder / "adapter_config.json").exists():
            raise InputError(
                f"{self.name} has an adapter, or names weights of its own in {_CONFIG}; "
                "merge them, and save the model again with save_pretrained"
            )

    @property
    def longest_context(self) -> int | None:
        lengths = (self.config.get(key) for key in _CONTEXT_KEYS)
        return next((one for one in lengths if isinstance(one, int) and one > 0), None)

    @cached_property
    def pieces(self) -> Pieces:
        path = self._file(_TOKENIZER)
        definition = read_definition(path) if path else self._converted_tokenizer()
        return Pieces(self.name if self.commit else self.folder.absolute().name, definition)

    def _converted_tokenizer(self) -> str:
        from transformers import AutoTokenizer

        found = [name for name in (*_OLDER_TOKENIZER, *_ADDED_TOKENS) if self._file(name)]
        if not {"tokenizer.model", "vocab.json"}.intersection(found):
            raise InputError(f"{self.name} has no {_TOKENIZER}; save its tokeniser beside it")
        try:
            tokenizer: Any = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            return tokenizer.backend_tokenizer.to_str()
        except Exception:  # each tokeniser has errors of its own
            raise InputError(f"{self.name}'s tokeniser cannot be made a {_TOKENIZER}") from None

    def fetch_weights(self) -> list[str]:
        """The names of their files, which are then in `folder`."""
        names = [_WEIGHTS]
        if not self._file(_WEIGHTS) and self._file(_INDEX):
            names = sorted(set(self._json(_INDEX).get("weight_map", {}).values()))
        for name in names:
            if not self._file(name):
                how = "could not be downloaded" if self.commit else "is missing"
                raise InputError(
                    f"{name} of {self.name} {how}; only safetensors are read, since other "
                    "formats of weights can run code"
                )
        return names

    def weight_count(self) -> int:
        from safetensors import SafetensorError, safe_open

        count = 0
        for name in self.fetch_weights():
            try:
                with safe_open(self.folder / name, "numpy") as file:
                    shapes = [file.get_slice(key).get_shape() for key in list(file.keys())]
            except SafetensorError:
                raise InputError(f"{name} of {self.name} is damaged") from None
            count += sum(map(math.prod, shapes))
        return count

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{name} of {self.name} is damaged") from None

    def _file(self, name: str) -> Path | None:
        if (self.folder / name).is_file():
            return self.folder / name
        return _download(self.name, name, self.commit) if self.commit else None


def _download(model: str, name: str, revision: str | None) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name, revision=revision))
    except Exception:  # the hub's errors share no base with those of the network
        return None
