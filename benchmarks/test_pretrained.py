"""Pretrained models against lm-evaluation-harness and minicons: the same figures, and how fast.

Needs the `peers` extra. Loading a model is not timed for either side.
"""

import math
import time
from functools import cache

import numpy as np
import pytest
from stock_torch import HAS_BFLOAT16

import lmduel

GPT2_MODELS = ["distilbert/distilgpt2", "openai-community/gpt2"]
MODELS = [*GPT2_MODELS, "HuggingFaceTB/SmolLM2-135M"]
CONTEXT, WINDOWS, ROUNDS = 1024, 4, 2
TOKENS = CONTEXT * WINDOWS
# For the GPT-2 models the first is the harness's default.
HARNESS_SETTINGS = [("float32", 1), ("float32", WINDOWS)]
if HAS_BFLOAT16:  # elsewhere bfloat16 is emulated, and far slower
    HARNESS_SETTINGS += [("bfloat16", 1), ("bfloat16", WINDOWS)]
SENTENCES = [
    "The horse raced past the barn fell.",
    "Unsurprisingly, the antidisestablishmentarians didn't vote in 1931.",
    'She said: "Keep the keys to the cabinet on the table, please"',
]


@cache
def addresses():
    return lmduel.load_corpus("sotu-raw").texts["valid"].lines()[:400]


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def ours(name, work):
    pytest.importorskip("transformers")
    return lmduel.train(f"hf:model={name},context={CONTEXT},stride={CONTEXT}", addresses())


@pytest.fixture(scope="module")
def text(name):
    """Whole windows, because the harness stretches a last, short one back over earlier text."""
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    ids = tokenizer("\n".join(addresses()), verbose=False).input_ids
    found = tokenizer.decode(ids[: TOKENS - 1]) + "\n"
    assert len(tokenizer(found, verbose=False).input_ids) == TOKENS
    return found


def bits_per_byte(log_prob, text):
    return -log_prob / math.log(2) / len(text.encode())


def our_bits_per_byte(ours, text):
    score = ours.score(text.splitlines())
    assert score.tokens == TOKENS
    return bits_per_byte(score.log10_prob * math.log(10), text)


@pytest.fixture(scope="module")
def first_call(ours, text):
    """Its bits per byte, and its seconds, which include packing the weights."""
    start = time.perf_counter()
    return our_bits_per_byte(ours, text), time.perf_counter() - start


def test_lmduel(timed, name, ours, text, first_call):
    benchmark = timed(f"score with {name}", "lmduel", TOKENS)
    found = benchmark.pedantic(our_bits_per_byte, (ours, text), rounds=ROUNDS)
    benchmark.extra_info["note"] = f"{found:.5f} bits per byte; first call {first_call[1]:.1f} s"


@pytest.mark.parametrize(("dtype", "batch"), HARNESS_SETTINGS)
def test_the_harness(timed, name, text, first_call, dtype, batch):
    models = pytest.importorskip("lm_eval.models.huggingface")
    from lm_eval.api.instance import Instance

    harness = models.HFLM(name, device="cpu", dtype=dtype, batch_size=batch, max_length=CONTEXT)
    request = Instance("loglikelihood_rolling", {}, (text,), 0)
    is_default = name in GPT2_MODELS and (dtype, batch) == HARNESS_SETTINGS[0]
    who = f"lm-eval {dtype}, batch {batch}{' (default)' if is_default else ''}"
    benchmark = timed(f"score with {name}", who, TOKENS)
    (log_prob,) = benchmark.pedantic(
        harness.loglikelihood_rolling, ([request], True), rounds=ROUNDS
    )
    found = bits_per_byte(log_prob, text)
    benchmark.extra_info["note"] = f"{found:.5f} bits per byte"
    if dtype == "float32":
        assert first_call[0] == pytest.approx(found, rel=1e-3)


def test_word_surprisals_agree_with_minicons(name, ours):
    scorer = pytest.importorskip("minicons.scorer")
    theirs = scorer.IncrementalLMScorer(name, "cpu")
    theirs.model.float()
    words = ours.word_surprisals(SENTENCES, lines_alone=True)
    how = {"surprisal": True, "base_two": True, "bos_token": True, "bow_correction": True}
    for line, sentence in enumerate(SENTENCES, 1):
        tokens, bits = zip(*theirs.token_score(sentence, **how)[0][1:], strict=True)
        starts = [at for at, token in enumerate(tokens) if at == 0 or token.startswith("Ġ")]
        found = words[words.line == line]
        assert found.word.tolist() == sentence.split()
        assert found.surprisal.tolist() == pytest.approx(np.add.reduceat(bits, starts), abs=2e-3)
