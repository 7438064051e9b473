"""A row's own tokens, vocabulary and training text."""

import functools
import json
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import (
    english,
    in_new_process,
    require_module,
    sentences,
    write,
    write_corpus,
    write_sentencepiece,
)

import lmduel
from lmduel.corpora.pieces import Pieces, choose_pieces
from lmduel.corpora.text import Text
from lmduel.corpora.tokenizer import Tokenizer

pytestmark = pytest.mark.usefixtures("no_plots")
ODD = [*"ab A.1é\t\r▁語ि\u200d\x85\u00a0\ufeff🐢ﬁ", "<unk>", "<s>", "</s>", "<0x20>", "[UNK]", "##"]


def word_pieces():
    """It folds case, strips accents and guesses where spaces were."""
    library = tokenizers.Tokenizer(tokenizers.models.WordPiece(unk_token="[UNK]"))
    library.normalizer = tokenizers.normalizers.BertNormalizer()
    library.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    trainer = tokenizers.trainers.WordPieceTrainer(special_tokens=["[UNK]"], show_progress=False)
    library.train_from_iterator(english()[:200], trainer)
    return library.to_str()


@functools.cache
def pieces_named(name):
    if name == "wordpiece":
        return Pieces(name, word_pieces())
    if name == "sp.model":
        write_sentencepiece(english()[:200])
    return choose_pieces(name, lambda: english()[:200])


@given(st.lists(st.lists(st.sampled_from(ODD), max_size=12).map("".join), min_size=1, max_size=3))
@pytest.mark.parametrize("name", ["words", "chars", "bytes", "bpe-300", "wordpiece", "sp.model"])
def test_every_kind_of_token_gives_any_text_back(name, lines):
    Path("t.txt").write_bytes("".join(f"{line}\n" for line in lines).encode())
    tokenizer = Tokenizer("verbatim", sentences="every-line", pieces=pieces_named(name))
    tokens = tokenizer.read("t.txt")
    assert Text(tokenizer, tokens).lines() == lines
    assert all(word.split() == [word] for word in tokens.words)
    assert len(set(tokens.words)) == len(tokens.words)


def test_words_in_any_script():
    model = lmduel.train("kn:tokens=words", ["a b"])
    assert model.tokenize(["Ça va, 42ème! हिन्दी। 猫が"]) == ["▁Ça ▁va , ▁42 ème ! ▁हिन्दी । ▁猫 が"]


def test_the_corpus_keeps_its_documents_and_lines():
    for number in range(10):
        write(f"docs/{number}.txt", [f"A  é{number}", "", "b\tA"])
    text = lmduel.load_corpus("docs", lowercase=True, split="6/2/2").texts["test"]
    assert text.documents() == [["a é8", "b a"], ["a é9", "b a"]] and text.measure.size == 20


def test_verbatim_keeps_every_byte(cli):
    source = b"\xef\xbb\xbfdef f(x):\r\n\treturn '<s>'  # <unk> </s> \n\n\x0c\n" * 40
    Path("code.py").write_bytes(source)
    facts = json.loads(cli("corpora", "code.py", "--verbatim", "--json").out)
    assert sum(facts[f"{split}_bytes"] for split in ("train", "valid", "test")) == len(source)
    model = lmduel.train("kn:n=9,tokens=bytes", "code.py", "m.lm", verbatim=True)
    assert lmduel.load("m.lm").score("code.py").tokens == len(source)
    assert model.sample("\treturn ", temperature=0) == ["\treturn '<s>'  # <unk> </s> "]
    assert "--lowercase" in cli("corpora", "code.py", "--verbatim", "--lowercase", status=2).err


@pytest.mark.parametrize("name", ["m.lm", "m.arpa"])
@pytest.mark.parametrize("tokens", ["words", "chars", "bytes", "bpe-300", "sp.model"])
def test_an_export_reads_raw_text_as_its_row_did(tokens, name):
    lines = ["The Ferry left, at 9."] * 30 + english()[:200]
    write_sentencepiece([line.lower() for line in lines])
    spec = f"kn:n=6,tokens={tokens}"
    run = lmduel.run(lines, models=[spec], lowercase=True)
    lmduel.export(run, spec, name)
    Path("sp.model").unlink()
    model = lmduel.load(name)
    test = [line.upper() for line in lmduel.load_corpus(lines).texts["test"].lines()]
    assert model.score(test).perplexity_in_vocab == pytest.approx(
        run.table.test_ppl_in_vocab[0], rel=1e-4
    )
    assert model.sample("The  Ferry", temperature=0) == ["The  Ferry left, at 9."]
    if name == "m.arpa":
        theirs = sum(map(require_module("kenlm").Model(name).score, model.tokenize(test)))
        assert theirs == pytest.approx(model.score(test).log10_prob, rel=1e-5)
        again = lmduel.run(lines, models=["arpa:path=m.arpa"], lowercase=True).table
        assert again.test_bpb[0] == pytest.approx(run.table.test_bpb[0], rel=0.01)


@pytest.mark.parametrize("keys", ["tokens=bytes", "tokens=words", "min_count=5"])
def test_an_export_folds_news_as_its_corpus_did(keys):
    names = ["Ames", "Bank", "Zed"]
    lines = [
        f"{line.capitalize()} {names[k % 3]} 3.5 bank" for k, line in enumerate(english()[:300])
    ]
    write_corpus(lines[:200], lines[200:250], lines[250:])
    run = lmduel.run("c", models=[f"kn:{keys}"], tokenizer="news", sentences="lines")
    lmduel.export(run, f"kn:{keys}", "m.lm")
    assert lmduel.load("m.lm").score("c/test.txt").perplexity == pytest.approx(
        run.table.test_ppl[0]
    )


@pytest.mark.parametrize("tokenizer", ["chars", "t.json"])
def test_an_arpa_row_has_the_tokens_that_its_file_was_made_with(tokenizer, cli):
    write("t.json", [pieces_named("bpe-300").definition])
    write_corpus(english()[:200], english()[200:250], english()[250:300])
    lmduel.train("kn:n=5", "c", "m.arpa", tokenizer=tokenizer)
    run = lmduel.run("c", models=["arpa:path=m.arpa", f"kn:n=5,tokens={tokenizer},min_count=1"])
    assert run.table.test_bpb[0] == pytest.approx(run.table.test_bpb[1], rel=1e-3)
    lmduel.train("kn", "c", "words.arpa")
    for command in (["run", "c", "--model"], ["train", "--out=both.arpa"]):
        text = ["c/valid.txt"] if command[0] == "train" else []
        said = cli(*command, "arpa:path=m.arpa+arpa:path=words.arpa", *text, status=2).err
        assert "must share their tokens" in said


def test_an_arpa_row_of_other_text_options_is_refused(text_file, cli):
    lmduel.train("kn", text_file, "m.arpa", tokenizer="words", lowercase=True)
    said = cli("run", text_file, "--model=arpa:path=m.arpa", status=2).err
    assert "--lowercase --tokenizer words" in said
    cli("run", text_file, "--model=arpa:path=m.arpa,tokens=corpus")


def test_a_mixture_that_a_sweep_could_split_is_refused_before_training(text_file, cli):
    swept = ['model = "kn"', 'sweep = {tokens = ["bytes", "chars"]}']
    rows = [
        "[[row]]",
        'name = "A"',
        *swept,
        "[[row]]",
        'name = "B"',
        *swept,
        "[[row]]",
        'mix = ["A", "B"]',
    ]
    assert (
        "share their tokens"
        in cli("run", text_file, "--suite", write("s.toml", rows), status=2).err
    )
    assert not list(Path().rglob("*.row"))


def test_a_verbatim_model_rescores_indentation_too():
    model = lmduel.train("kn:n=4", ["    if x:"] * 9 + ["pass"], verbatim=True)
    ranked = model.rescore(["if x:", "    if x:"])
    assert list(ranked.text) == ["    if x:", "if x:"] and ranked.log10_prob.is_unique


def test_a_part_that_names_no_tokens_takes_the_others(text_file, cli):
    models = ["kn+wb:tokens=bytes", "kn:tokens=bytes+wb:tokens=bytes"]
    table = lmduel.run(text_file, models=models).table
    assert list(table.tokens) == ["bytes"] * 2 and table.test_bpb[0] == table.test_bpb[1]
    said = cli("run", text_file, "--model=kn:tokens=corpus+wb:tokens=bytes", status=2).err
    assert "corpus and bytes" in said


def test_a_rows_vocabulary_is_the_one_that_the_corpus_would_have(text_file):
    for key, value in {"min_count": 9, "max_vocab": 40}.items():
        own = lmduel.run(text_file, models=[f"kn:{key}={value}"]).results.rows[0]
        whole = lmduel.run(text_file, models=["kn"], **{key: value}).results.rows[0]
        assert (own.signature, own.test_bpb) == (whole.signature, whole.test_bpb) and whole.cached


def test_a_rows_training_text_stands_for_the_training_split():
    for split, seed in {"train": 0, "valid": 1, "test": 2}.items():
        write(f"c/{split}.txt", sentences(100, seed))
    write("other.txt", sentences(300, 3))
    own = lmduel.run("c", models=["kn:train=other.txt"]).results.rows[0]
    Path("other.txt").replace("c/train.txt")
    usual = lmduel.run("c", models=["kn"]).results.rows[0]
    assert (own.test_ppl, own.test_bpb) == (usual.test_ppl, usual.test_bpb)


def test_a_suites_files_are_beside_it(text_file):
    write("suite/own.txt", sentences(100, 5))
    write("suite/t.json", [pieces_named("bpe-300").definition])
    write("suite/s.toml", ["[[row]]", 'model = "kn:tokens=t.json,train=own.txt"'])
    run = lmduel.run(text_file, suite="suite/s.toml")
    assert run.table.tokens[0] == "t.json" and lmduel.check(lmduel.run(suite=run), run)


def test_bpe_is_learned_from_training_alone_and_alike_in_every_process():
    for seed in (1, 2):
        for split, lines in {"train": 0, "valid": seed, "test": seed + 2}.items():
            write(f"c{seed}/{split}.txt", sentences(200, lines))
        arguments = ["train", "kn:tokens=bpe-330", f"c{seed}", "--out", f"{seed}.arpa"]
        in_new_process(*arguments, RAYON_NUM_THREADS=str(seed))
    assert Path("1.arpa").read_bytes() == Path("2.arpa").read_bytes()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("tokens=bpe-10", "256"),
        ("tokens=absent.json", "does not exist"),
        ("tokens=bad.json", "neither a tokenizer.json"),
        ("tokens=text.txt", "neither a tokenizer.json"),
        ("tokens=upper.json", "does not give this text back"),
        ("tokens=word", "could not be downloaded; give corpus, words"),
        ("token=words", "did you mean tokens"),
        ("min_count=0", "min_count=0"),
        ("min_count=99999", "every training word"),
        ("train=absent.txt", "absent.txt does not exist"),
        ("train=empty.txt", "no text"),
        ("pool=yes", "train=PATH"),
    ],
)
def test_impossible_row_keys(cli, monkeypatch, keys, cause):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    write("text.txt", [line.upper() for line in sentences(100)])
    for name, text in {"bad.json": "{}", "empty.txt": "", "upper.json": word_pieces()}.items():
        write(name, [text])
    assert cause in cli("run", "text.txt", "--model=wb", f"--model=kn:{keys}", status=2).err
    assert not list(Path().rglob("*.row"))
