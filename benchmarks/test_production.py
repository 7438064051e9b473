"""Shipping a model, beside KenLM: a memory limit, a size, a long stream, and word by word."""

import filecmp
import subprocess

import pytest
from build_kenlm import kenlm_programs
from measuring import LMDUEL, ON_ONE_THREAD, generate, peak_megabytes, run_processes

import lmduel

WHO = pytest.mark.parametrize("who", ["KenLM", "lmduel"])
LIMITS = {"the large text": "400M", "100M generated tokens": "1G"}
BATCH, STEPS = 1000, 10


@pytest.fixture(scope="module")
def texts(work, lines):
    """The whole text, and the same as two halves."""
    half = len(lines) // 2
    for name, part in {"whole": lines, "first": lines[:half], "second": lines[half:]}.items():
        (work / f"{name}.txt").write_text("".join(part), encoding="utf-8")
    lmduel.train("kn:n=5", lines[:99], work / "m.arpa", memory="1M").totals(lines[:9])  # compiles
    return work


@pytest.fixture(scope="module", params=LIMITS)
def limited(request, texts):
    is_generated = "generated" in request.param
    text = generate(texts / "generated.txt", 10**8) if is_generated else texts / "whole.txt"
    return request.param, text, LIMITS[request.param]


@WHO
def test_within_a_memory_limit(timed, work, limited, who):
    name, text, limit = limited
    job, out, free = (
        timed(f"Kneser-Ney 5 on {name} in {limit}", who),
        work / "l.arpa",
        work / "f.arpa",
    )
    if who == "KenLM":
        options = ["-o", 5, "-S", limit, "-T", work, "--text", text, "--arpa", out]
        run_processes(job, [kenlm_programs() / "lmplz", *options])
    else:
        run_processes(job, [*LMDUEL, "train", "kn:n=5", text, "--out", out, "--memory", limit])
        peak_megabytes([*LMDUEL, "train", "kn:n=5", text, "--out", free])
        assert filecmp.cmp(out, free, shallow=False)
        free.unlink()
    out.unlink()


def test_a_billion_tokens(timed, work, request):
    if not request.config.getoption("--billion"):
        pytest.skip("needs 50 GB of disk and a quarter of an hour: --billion")
    text, out = generate(work / "billion.txt", 10**9), work / "billion.arpa"
    line = [*LMDUEL, "train", "kn:n=5,cutoffs=0/0/1", text, "--memory=8G", "--out", out]
    run_processes(timed("A billion generated tokens in 8G", "lmduel", 10**9), line)


def test_pruning_a_mixture(timed, texts, lines):
    """The note has its perplexity, and that of the same mixture with cut-offs, a little larger."""
    train, valid, held = lines[:-40_000], lines[-40_000:-20_000], lines[-20_000:]
    lmduel.train("kn:n=5+katz:n=3", train, texts / "mixed.lm", valid=valid)
    job, found = timed("Pruning a mixture to 20 MB", "lmduel"), {"pruned": texts / "pruned.arpa"}
    run_processes(
        job, [*LMDUEL, "prune", texts / "mixed.lm", "--size=20MB", "--out", found["pruned"]]
    )
    for cutoffs in ("0/1/8", "0/2/4", "0/3/3"):
        spec = f"kn:n=5,cutoffs={cutoffs}+katz:n=3,cutoffs={cutoffs}"
        found[cutoffs] = texts / f"{len(found)}.arpa"
        lmduel.train(spec, train, found[cutoffs], valid=valid)
    job.extra_info["note"] = "; ".join(
        f"{name} {path.stat().st_size / 1e6:.2f} MB {lmduel.load(path).score(held).perplexity:.1f}"
        for name, path in found.items()
    )


@pytest.fixture(scope="module")
def models(texts):
    """Of the first half, each in its own binary format."""
    files = {"lmduel": texts / "half.lm", "KenLM": texts / "half.bin"}
    lmduel.train("kn:n=5", texts / "first.txt", files["lmduel"]).save(texts / "half.arpa")
    line = [kenlm_programs() / "build_binary", texts / "half.arpa", files["KenLM"]]
    subprocess.run(line, check=True, capture_output=True)
    return files


@WHO
@pytest.mark.parametrize("millions", [1, 100])
def test_scoring_a_pipe(timed, texts, models, millions, who):
    """The second half, again and again."""
    text, path = (texts / "second.txt").read_text("utf-8"), texts / "stream.txt"
    times, part = divmod(millions * 1e6 / len(text.split()), 1)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(
            [text] * int(times) + [text[: text.rfind("\n", 0, int(part * len(text))) + 1]]
        )
    query = [kenlm_programs() / "query", "-v", "summary"]
    line = [*ON_ONE_THREAD, "score"] if who == "lmduel" else query
    piped = ["sh", "-c", 'cat "$0" | "$@"', path, *line, models[who]]
    run_processes(timed(f"Scoring {millions}M piped tokens", who), piped, rounds=2)


@pytest.fixture(scope="module")
def loaded(models):
    kenlm = pytest.importorskip("kenlm")
    return {"lmduel": lmduel.load(models["lmduel"]), "KenLM": kenlm.Model(str(models["KenLM"]))}


@pytest.fixture(scope="module")
def sentences(lines):
    """Their first words, from the half that the model has not seen."""
    split = (line.split() for line in lines[-100_000:])
    return [words[:STEPS] for words in split if len(words) >= STEPS][: 10 * BATCH]


def kenlm_states(count):
    from kenlm import State

    return [State() for _ in range(count)], [State() for _ in range(count)]


@WHO
def test_advancing_a_batch(timed, loaded, sentences, who):
    model, pairs = loaded[who], kenlm_states(BATCH)
    groups = [sentences[low : low + BATCH] for low in range(0, len(sentences), BATCH)]
    batches = [list(map(list, zip(*group, strict=True))) for group in groups]

    def ours():
        for steps in batches:
            states = [model.start()] * BATCH
            for words in steps:
                _, states = model.advance(states, words)

    def theirs():
        states, spares = pairs
        for steps in batches:
            list(map(model.BeginSentenceWrite, states))
            for words in steps:
                list(map(model.BaseScore, states, words, spares))
                states, spares = spares, states

    job = timed(f"Advancing {BATCH:,} hypotheses at once", who, len(sentences) * STEPS)
    job.pedantic(ours if who == "lmduel" else theirs, rounds=10, warmup_rounds=1)


@WHO
def test_advancing_one_word(timed, loaded, sentences, who):
    model, ((first,), (second,)) = loaded[who], kenlm_states(1)

    def ours():
        for words in sentences:
            state = model.start()
            for word in words:
                _, state = model.advance(state, word)

    def theirs():
        state, spare = first, second
        for words in sentences:
            model.BeginSentenceWrite(state)
            for word in words:
                model.BaseScore(state, word, spare)
                state, spare = spare, state

    job = timed("Advancing one word a call", who, len(sentences) * STEPS)
    job.pedantic(ours if who == "lmduel" else theirs, rounds=10, warmup_rounds=1)


@WHO
def test_one_sentence_a_call(timed, loaded, sentences, who):
    score = loaded[who].log10_prob if who == "lmduel" else loaded[who].score
    texts = list(map(" ".join, sentences))
    job = timed(f"One sentence of {STEPS} words a call (tokens/s is calls/s)", who, len(texts))
    job.pedantic(lambda: list(map(score, texts)), rounds=10, warmup_rounds=1)


def test_completing_a_prefix(timed, texts, sentences):
    model = lmduel.train("kn:n=5", texts / "whole.txt", max_vocab=120_000)
    typed = [(" ".join(words[:-1]), 10, words[-1][:1]) for words in sentences[:1000]]
    job = timed(
        "Completing one letter at 120,000 words (tokens/s is calls/s)", "lmduel", len(typed)
    )
    job.pedantic(lambda: [model.next_words(*one) for one in typed], rounds=3, warmup_rounds=1)
