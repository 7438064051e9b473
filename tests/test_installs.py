"""Places and settings unlike the developer's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.compiler_lock import global_compiler_lock
from support import command, in_new_process, sentences, write

import lmduel
from lmduel.harness.stopwatch import stopwatch

# Permissions mean nothing to root, so the package's folder is only said to be read-only.
READ_ONLY = """
import os, tempfile
create = tempfile.TemporaryFile
def refuse(dir):
    if not os.path.abspath(dir).startswith(os.environ["LMDUEL_CACHE"]):
        raise PermissionError
    return create(dir=dir)
os.access, tempfile.TemporaryFile = lambda path, mode: False, refuse

import numpy
from lmduel.baselines.recency import decayed_counts
print(*decayed_counts(numpy.array([4, 4]), 1.0))
"""


def python(code, **environment):
    ours = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=ours | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_read_only_install_without_a_home(has_cache):
    if not has_cache:
        write(".cache", ["a file, so no folder can be made here"])
    assert python(READ_ONLY).startswith("0.0 0.3678")
    assert bool(list(Path().rglob("*.nbi"))) == has_cache


@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_ENABLE_AVX": "0"}])
def test_no_instruction_is_used_that_numba_was_told_to_avoid(setting):
    code = "from lmduel.neural.kernels.fused_softmax import pays_off; print(pays_off(9000, 99))"
    assert python(code, **setting).strip() == "False"


@pytest.mark.parametrize(
    ("edited", "old", "new", "is_behind"),
    [
        ("_util/instructions.py", "align=1", "align=2", True),  # a helper of a helper
        ("corpora/wordtable.py", "_PACKED_BYTES = 7", "_PACKED_BYTES = 6", True),
        ("baselines/katz.py", "3e-6", "4e-6", False),
    ],
)
def test_compiled_code_is_keyed_by_all_that_goes_into_it(edited, old, new, is_behind):
    source = Path(lmduel.__file__).parent
    shutil.copytree(source, "lmduel", ignore=shutil.ignore_patterns("__pycache__"))
    code = "from lmduel.baselines.arpa.lines import parse_lines as f; print(f.py_func.__qualname__)"
    before, path = python(code, PYTHONDONTWRITEBYTECODE="1"), Path("lmduel", edited)
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    assert (python(code) != before) == is_behind


def test_a_rows_seconds_leave_out_compiling(monkeypatch):
    clock = [0]
    for name in ("numba.core.event.timer", "time.perf_counter"):
        monkeypatch.setattr(name, lambda: clock[0])
    with stopwatch() as elapsed:
        clock[0] += 2
        with global_compiler_lock:
            clock[0] += 30
        assert elapsed() == 2


def test_piped_output_is_utf8_under_any_code_page():
    lmduel.train("kn", ["żółw 猫 🐢"], "m.lm")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(command("predict", "m.lm", "--json"), env=environment)
    assert {"żółw", "猫", "🐢"} <= json.loads(printed.decode("utf-8")).keys()


def test_a_loaded_model_can_replace_its_own_file():
    expected = lmduel.train("kn+jm", ["a b c", "a b"], "m.lm").next_words("a")
    model = lmduel.load("m.lm")
    model.save("m.lm")
    assert model.next_words("a") == lmduel.load("m.lm").next_words("a") == expected


OVERWRITTEN = """
import shutil, lmduel
probe = open("probe.txt").read().splitlines()
for path, model in [("m.lm", lmduel.load("m.lm")), ({row!r}, lmduel.export("r", "kn"))]:
    whole = open(path, "rb").read()
    expected = list(model.score(probe).log_probs)
    for other in [open("other.lm", "rb").read(), bytes(len(whole)), b""]:
        with open(path, "wb") as file:
            file.write(other)
        print(list(model.score(probe).log_probs) == expected)
"""


@pytest.mark.usefixtures("no_plots")
def test_a_loaded_model_outlasts_whatever_is_copied_over_its_file(text_file):
    """In another process, which a mapped file that is cut short would kill."""
    lmduel.train("kn+jm+class:c=5+cache@context", text_file, "m.lm")
    lmduel.train("wb:n=5", text_file, "other.lm")
    key = lmduel.run(text_file, models=["kn"], out="r").results.rows[0].seeds[0].model
    write("probe.txt", sentences(50, seed=1))
    assert python(OVERWRITTEN.format(row=f"r/models/{key}.row")).split() == ["True"] * 6


@pytest.mark.usefixtures("no_plots")
def test_one_rows_file_is_never_taken_for_anothers(text_file):
    first = lmduel.run(text_file, models=["kn", "wb"], out="r").results.rows
    kn, wb = (f"r/models/{row.seeds[0].model}.row" for row in first)
    shutil.copyfile(wb, kn)
    with pytest.raises(lmduel.InputError, match="overwritten by another model"):
        lmduel.export("r", "kn")
    again = lmduel.run(text_file, models=["kn", "wb"], out="r").results.rows
    assert again[0].test_ppl == first[0].test_ppl
    assert type(lmduel.export("r", "kn").model).__name__ == "KneserNey"


def test_folders_named_like_our_own_are_not_imported(text_file):
    for name in ("baselines", "reports", "corpora", "harness"):
        write(f"{name}/__init__.py", ["raise ImportError"])
    assert "kn" in in_new_process("run", text_file, "--model=kn").stdout
