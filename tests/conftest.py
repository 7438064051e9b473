import io
import os
import re
import sys
from types import SimpleNamespace

import pytest
import typer
from hypothesis import HealthCheck, settings
from support import require_data, sentences, write

import lmduel
import lmduel.neural  # before any test imports torch, so that its threads wait as they do for users
from lmduel.cli import main
from lmduel.cli.app import app

# A wait of over 24 days overflows the system's timer, and the hub's client then fails at random.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LMDUEL_CACHE", str(tmp_path / ".cache"))


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("text") / "text.txt", sentences(900))


@pytest.fixture(scope="session")
def corpus(text_file):
    return lmduel.load_corpus(text_file)


@pytest.fixture(scope="session")
def ptb():
    require_data("ptb/ptb.train.txt")
    return lmduel.load_corpus("ptb")


@pytest.fixture(scope="session")
def brown():
    require_data("corpora/brown.zip", "NLTK_DATA")
    return lmduel.load_corpus("brown")


def options_of(words):
    command = typer.main.get_command(app)
    for word in words:
        command = getattr(command, "commands", {}).get(word, command)
    return {name for one in command.params for name in (*one.opts, *one.secondary_opts)}


def assert_names_real_options(message, arguments):
    """Each is one of the command's, or of another that the message has named before it."""
    allowed = options_of(arguments) | {word.partition("=")[0] for word in arguments}
    for other, option in re.findall(r"lmduel (\w+)|(?<![\w-])(?<!compile-lm )(--[a-z-]+)", message):
        allowed |= options_of([other])
        assert not option or option in allowed, message


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and check its exit status."""

    def call(*arguments, status=0, stdin=""):
        for pause in ("_QUIET_SECONDS", "_LOG_SECONDS"):  # so that every step is shown
            monkeypatch.setattr(f"lmduel.cli.display.{pause}", 0)
        monkeypatch.setattr(sys, "argv", ["lmduel", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        said = [line for line in err.splitlines() if line.startswith("lmduel: ")]
        for line in said:
            assert_names_real_options(line, [str(word) for word in arguments])
        if status == 2:
            assert len(said) == 1
            assert not out
        return SimpleNamespace(out=out, err="\n".join(said))

    return call


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing is most of a small run's time, and has tests of its own."""
    monkeypatch.setattr("lmduel.reports.folder.run_plots", lambda results: {})
