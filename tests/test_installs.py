"""Places and settings unlike the developer's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.compiler_lock import global_compiler_lock
from support import command, in_new_process, write

import lmduel
from lmduel._util.bytecode import modules_behind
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
from lmduel.baselines.recency import faded_counts
print(*faded_counts(numpy.array([4, 4]), 1.0))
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


def test_compiled_code_is_keyed_by_helpers_of_helpers():
    behind = modules_behind("lmduel.baselines.arpa.lines")
    assert "lmduel._util.instructions" in behind and "lmduel.baselines.katz" not in behind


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


@pytest.mark.parametrize("maps", {False, os.name != "nt"})
def test_a_loaded_model_can_replace_its_own_file(monkeypatch, maps):
    monkeypatch.setattr("lmduel._util.tensorfile._MAPS", maps)
    expected = lmduel.train("kn+jm", ["a b c", "a b"], "m.lm").next_words("a")
    model = lmduel.load("m.lm")
    model.save("m.lm")
    assert model.next_words("a") == lmduel.load("m.lm").next_words("a") == expected


def test_folders_named_like_our_own_are_not_imported(text_file):
    for name in ("baselines", "reports", "corpora", "harness"):
        write(f"{name}/__init__.py", ["raise ImportError"])
    assert "kn" in in_new_process("run", text_file, "--model=kn").stdout
