"""Which of a folder's files are its texts."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from lmduel._util.files import EXPLORE_FILE, HISTORY_FILE, SCORES_FILE
from lmduel.corpora.sources import ending, open_bytes
from lmduel.corpora.tables import TABLES

_RUNS_FILE = re.compile(
    r"results\.(json|csv)|sweeps\.csv|report\.(md|html)|tables\.tex"
    r"|(curve|plots/\w+)\.(png|pdf|svg)|models/\w+\.row"
    rf"|{re.escape(SCORES_FILE)}|{re.escape(EXPLORE_FILE)}"
)
_NOT_TEXT = set(
    """.svg .svgz .eps .pdf .rtf .docx .odt .xls .xlsx .ods .ppt .pptx .epub
    .png .jpg .jpeg .gif .bmp .tif .tiff .webp .ico .wav .flac .mp3 .ogg .mp4 .mov .avi
    .zip .tar .tgz .7z .rar .arpa .arpabo""".split()
)
_START_OF_NO_TEXT = re.compile(rb"%PDF-|%!PS|\s*\\data\\\s+ngram")
_ABOUT_THE_FOLDER = re.compile(
    r"(read_?me|licen[cs]e|copying)(\.(md|txt|rst|html))?|dataset_infos?\.json", re.IGNORECASE
)
_SNIFFED_BYTES = 8192


@dataclass(frozen=True)
class Listing:
    read: list[Path]
    left_out: list[Path]


def list_texts(path: Path, encoding: str) -> Listing:
    """A file that is named directly is always read."""
    if not path.is_dir():
        return Listing([path], [])
    files = files_in(path)
    texts = [f for f in files if not is_named_as_no_text(f) and not _is_binary(f, encoding)]
    # A collection of nothing but READMEs or licences is a corpus of them.
    read = [file for file in texts if not _ABOUT_THE_FOLDER.fullmatch(file.name)] or texts
    return Listing(read, sorted(set(files).difference(read)))


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's files in order of name, without hidden ones or a run's."""
    if not path.is_dir():
        return [path]
    entries = sorted(path.iterdir(), key=lambda entry: entry.name)
    files = [file for entry in entries if not _is_hidden(entry) for file in files_in(entry)]
    if _holds_a_run(path):
        return [f for f in files if not _RUNS_FILE.fullmatch(f.relative_to(path).as_posix())]
    return files


def is_named_as_no_text(path: Path) -> bool:
    return ending(path) in _NOT_TEXT or path.name == HISTORY_FILE.name


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("Thumbs.db", "desktop.ini", "__MACOSX")


def _holds_a_run(folder: Path) -> bool:
    """Or a learning curve or a transfer study, which have only the second of these files."""
    signs = {"results.json": b'"format_version"', "results.csv": b",test_ppl,"}
    return any(
        (folder / name).is_file() and sign in _start_of(folder / name)
        for name, sign in signs.items()
    )


def _is_binary(path: Path, encoding: str) -> bool:
    """Never of a file that is named as text or is UTF-16: reading it says what is wrong."""
    if ending(path) == ".txt" or ending(path) in TABLES or not path.is_file():
        return False
    start = _start_of(path)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    is_wide = re.match(r"utf[-_]?(16|32)", encoding, re.IGNORECASE)
    return bool(_START_OF_NO_TEXT.match(start)) or (b"\0" in start and not is_wide)


def _start_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(_SNIFFED_BYTES)
