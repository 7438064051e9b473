"""Pretrained models small enough to build in a test, and their scores in plain `transformers`."""

import functools
from pathlib import Path

import numpy as np
import torch
from support import english, require_module
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CONTEXT, START = 96, "<|start|>"
_LLAMA = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
_LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": CONTEXT}
CONFIGS = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": CONTEXT},
    "llama": _LLAMA,
    "gemma2": _LLAMA | {"head_dim": 8, "final_logit_softcapping": 1.0, "sliding_window": 8},
    "mamba": {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4},
    "roberta": _LLAMA | {"max_position_embeddings": CONTEXT + 4},  # it looks both ways
    "mixtral": _LLAMA | {"num_local_experts": 4},
    # distilgpt2's shape, for timing.
    "distilgpt2": {"model_type": "gpt2", "n_layer": 6, "vocab_size": 50_257}
    | {"initializer_range": 0.02},
}


def lines(start, stop):
    """As people write them."""
    return [
        line.capitalize().replace(" .", ".").replace(" ,", ",") for line in english()[start:stop]
    ]


@functools.cache
def _tokenizer(prefix_space, adds_start):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    tokenizer.decoder = decoders.ByteLevel()
    how = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "show_progress": False}
    trainer = trainers.BpeTrainer(vocab_size=2100, special_tokens=[START, "</s>"], **how)
    tokenizer.train_from_iterator(lines(0, 1000), trainer)
    if adds_start:
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{START} $A", special_tokens=[(START, 0)]
        )
    return tokenizer


def build(folder, kind="gpt2", prefix_space=False, adds_start=False, seed=0):
    """With 12 more ids than its tokeniser has, as many models are padded."""
    transformers, tokenizer = require_module("transformers"), _tokenizer(prefix_space, adds_start)
    shared = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1, "initializer_range": 0.15}
    shared |= {"model_type": kind, "vocab_size": tokenizer.get_vocab_size() + 12}
    config = transformers.AutoConfig.for_model(**shared | CONFIGS[kind])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save(str(Path(folder, "tokenizer.json")))
    return Path(folder)


@torch.no_grad()
def plain_distributions(folder, text, context=CONTEXT, stride=CONTEXT, restarts=False):
    """A text's ids, and the log-probabilities of all ids before each of them and after the last."""
    model = require_module("transformers").AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    inputs, found, first = [model.config.bos_token_id, *ids], [], 0
    while len(found) < len(inputs):
        window = inputs[first : first + context]
        if restarts:
            window[0] = inputs[0]
        log_probs = model(torch.tensor([window])).logits[0].log_softmax(dim=1)
        found += list(log_probs.numpy())[len(found) - first :]
        first += stride
    return ids, np.array(found)


def plain_scores(folder, text, **windows):
    ids, log_probs = plain_distributions(folder, text, **windows)
    return log_probs[np.arange(len(ids)), ids]
