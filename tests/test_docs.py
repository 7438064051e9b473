"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import require_distilgpt2, require_module, sentences, write
from task_data import write_domains, write_parallel

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(
    "page", sorted(p for p in PAGES if BLOCK.search(PAGES[p])), ids=lambda p: p.name
)
def test_examples_run(page, cli, tmp_path):
    for seed, name in enumerate(["train.txt", "test.txt", "dev.txt", "texts/a.txt"]):
        write(name, [f"it was a {line}" for line in sentences(200, seed)])
    write("nbest.txt", ["1 ||| it was ||| -2", "1 ||| was it ||| -1"])
    for split, said in {"dev": "was it", "test": "it was"}.items():
        write(f"{split}.nbest", [f"{split} ||| it was ||| -2", f"{split} ||| was it ||| -1"])
        write(f"{split}.ref", [f"{split} {said}"])
    if page.stem in ("translation", "sentiment"):
        require_module("sklearn")
        write_parallel()
        write_domains()
    if page.stem == "recipes":
        require_distilgpt2()
        write("documents.jsonl", [json.dumps({"text": line}) for line in sentences(20, 9)])
    names = {}
    for language, code in BLOCK.findall(PAGES[page]):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            write(file[1], [code])
        elif language == "python":
            exec(code, names)
        else:
            for line in filter(None, code.splitlines()):
                program, *arguments = shlex.split(line, comments=True)
                assert program == "lmduel"
                cli(*arguments)
    for name in (name for name in list(names) if name.startswith("test_")):
        names[name](tmp_path / name)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\(([^)#]+)(#([^)]+))?\)", PAGES[page]):
        path = (page.parent / target).resolve()
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", PAGES[path], re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
