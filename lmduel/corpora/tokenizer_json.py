"""What a tokenizer.json says, in the format of `tokenizers` 0.x or in that of 1.x."""

import json
import re
from typing import Any

_FORMAT_2 = re.compile(r'"version"\s*:\s*"2\.0"')
_SPLIT_DEFAULTS = {"behavior": "Isolated", "invert": False}


def in_format_1(definition: str) -> str:
    """Format 2 has stages of its own for what format 1 does in its pre-tokenisers."""
    if not _FORMAT_2.search(definition):
        return definition
    stored = json.loads(definition, object_hook=_with_plain_patterns)
    steps = _steps_for(stored.get("piece_normalizer"))
    if stored.get("pre_tokenizer"):
        steps.append(stored["pre_tokenizer"])
    if stored["model"].pop("byte_level", False):
        flags = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
        steps.append({"type": "ByteLevel", **flags})
    kept = {key: stored.get(key) for key in ("normalizer", "decoder", "model")}
    pre_tokenizer = {"type": "Sequence", "pretokenizers": steps}
    added = stored.get("added_tokens") or []
    return json.dumps(
        {"version": "1.0", "added_tokens": added, "pre_tokenizer": pre_tokenizer, **kept}
    )


def steps_of(stage: dict[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Those of a pre-tokeniser or a post-processor, by type, with sequences taken apart."""
    if not stage:
        return {}
    inner = stage.get("pretokenizers") or stage.get("processors") or []
    found = {stage.get("type", ""): stage}
    for one in inner:
        found |= steps_of(one)
    return found


def leading_id(stored: dict[str, Any]) -> int | None:
    """The special token that the tokeniser puts before every text, if any."""
    for step in steps_of(stored.get("post_processor")).values():
        if "cls" in step:  # BERT's or RoBERTa's
            return step["cls"][1]
        first = (step.get("single") or [{}])[0]
        if "SpecialToken" in first:
            first = step["special_tokens"][first["SpecialToken"]["id"]]
        if first.get("ids"):
            return first["ids"][0]
    return None


def _with_plain_patterns(part: dict[str, Any]) -> dict[str, Any]:
    if isinstance(part.get("Regex"), dict):
        return {"Regex": part["Regex"]["pattern"]}
    return _SPLIT_DEFAULTS | part if part.get("type") == "Split" else part


def _steps_for(piece_normalizer: dict[str, Any] | None) -> list[dict[str, Any]]:
    if piece_normalizer is None:
        return []
    metaspace = {"type": "Metaspace", "split": False}
    if piece_normalizer["type"] == "PrefixSpace":
        return [metaspace | {"replacement": " ", "prepend_scheme": "always"}]
    metaspace["replacement"] = piece_normalizer["replacement"]
    metaspace["prepend_scheme"] = piece_normalizer["prepend"]
    if piece_normalizer.get("whitespace_match") == "any_unicode":
        return [{"type": "WhitespaceSplit"}, metaspace]
    return [metaspace]
