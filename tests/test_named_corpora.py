import hashlib
import http.server
import shutil
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import require_data, sentences, write

from lmduel import InputError, load_corpus
from lmduel.corpora.download import Download

BODY = b"some text\n" * 1000


def sizes(corpus):
    return [len(corpus.vocabulary), *map(len, corpus.splits.values())]


def test_brown(brown):
    assert sizes(brown) == [17_907, 800_000, 200_000, 177_359]


def test_ptb(ptb):
    assert sizes(ptb) == [10_000, 929_589, 73_760, 82_430]


def test_sotu_keeps_its_signature():
    assert load_corpus("sotu").signature == "sotu/11055-650cb826/79d5d3ce"


def test_reuters_has_symbols_and_no_capitals():
    require_data("corpora/reuters.zip", "NLTK_DATA")
    words = load_corpus("reuters").vocabulary.words
    assert {"<num>", "<name>"} <= set(words) and all(word == word.lower() for word in words)


def test_text8_is_one_stream_cut_90_5_5(monkeypatch):
    Path("data/text8").mkdir(parents=True)
    with zipfile.ZipFile("data/text8/text8.zip", "w") as archive:
        archive.writestr("text8", " ".join(" ".join(sentences(400)).split()[:2000]))
    monkeypatch.setenv("LMDUEL_DATA", "data")
    assert sizes(load_corpus("text8"))[1:] == [1800, 100, 100]


def test_another_edition_is_refused(monkeypatch):
    shutil.copytree(require_data("ptb"), "data/ptb", copy_function=shutil.copyfile)
    write("data/ptb/ptb.test.txt", ["easy text"])
    monkeypatch.setenv("LMDUEL_DATA", "data")
    with pytest.raises(InputError, match="not the published edition"):
        load_corpus("ptb")


class Handler(http.server.BaseHTTPRequestHandler):
    """/503-429-good answers with each of those statuses in turn, and then with the file."""

    def do_GET(self):
        self.server.requests += 1
        *statuses, _ = self.path[1:].split("-")
        if self.server.requests <= len(statuses):
            self.send_response(int(statuses[self.server.requests - 1]))
            self.send_header("Retry-After", "7")
            self.end_headers()
            return
        body = {"/page": b"<html>", "/half": BODY[:500], "/dropped": BODY[:500]}.get(
            self.path, BODY
        )
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(BODY if self.path == "/dropped" else body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("lmduel.corpora.download.time", SimpleNamespace(sleep=taken.append))
    return taken


@pytest.fixture
def download(monkeypatch, pauses):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LMDUEL_DATA", raising=False)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        checksum = f"sha256:{hashlib.sha256(BODY).hexdigest()}"
        yield lambda name: Download("c", f"http://127.0.0.1:{server.server_port}/{name}", checksum)
        server.shutdown()


def test_a_download_is_kept(download):
    assert download("good").locate().read_bytes() == BODY
    assert Path(".cache/corpora/c/good").exists()


@pytest.mark.parametrize(("status", "retries"), [(403, 0), (404, 0), (429, 3), (503, 3)])
def test_a_failed_download_names_its_status(download, pauses, status, retries):
    with pytest.raises(InputError, match=f"HTTP {status} {http.HTTPStatus(status).phrase}"):
        download(f"{status}-" * 9 + "good").locate()
    assert len(pauses) == retries


def test_a_busy_server_is_asked_again_when_it_says(download, pauses):
    assert download("503-429-good").locate().read_bytes() == BODY
    assert pauses == [7, 7]


@pytest.mark.parametrize("name", ["page", "half", "dropped", "missing"])
def test_a_bad_download_leaves_nothing(download, name):
    with pytest.raises(InputError, match=f"put it at .*{name}"):
        download(name).locate()
    assert not [path for path in Path(".cache").rglob("*") if path.is_file()]
