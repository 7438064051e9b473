"""Find a named corpus's files on this machine, or fetch them and check their hash."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmduel._util import progress
from lmduel._util.files import cache_folder
from lmduel.corpora.sources import open_bytes
from lmduel.errors import InputError

_RETRY_STATUSES = {429, 500, 502, 503, 504}  # the server is busy, and may not be for long
_PAUSES = 1, 4, 16  # seconds before each further try
_LONGEST_PAUSE = 60


@dataclass(frozen=True)
class Download:
    corpus: str
    url: str
    checksum: str  # algorithm:digest

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]

    def local_folders(self) -> list[Path]:
        data = os.environ.get("LMDUEL_DATA")
        return [*([Path(data, self.corpus)] if data else []), self._cache]

    @property
    def _cache(self) -> Path:
        return cache_folder() / "corpora" / self.corpus

    def locate(self) -> Path:
        for folder in self.local_folders():
            if (folder / self.filename).exists():
                return folder / self.filename
        return self._fetch()

    def verified(self) -> Path:
        """For a file that is checked whole. A copy of it may be compressed with xz."""
        packed = (folder / f"{self.filename}.xz" for folder in self.local_folders())
        path = next(filter(Path.exists, packed), None) or self.locate()
        algorithm, _, expected = self.checksum.partition(":")
        with open_bytes(path) as file:
            if hashlib.new(algorithm, file.read()).hexdigest() != expected:
                raise InputError(f"{path} is not the published file of {self.corpus}; remove it")
        return path

    def _fetch(self) -> Path:
        for pause in (*_PAUSES, None):
            try:
                return self._retrieve()
            except ValueError:
                reason = "what arrived does not match its checksum"
                break
            except OSError as error:
                if (response := getattr(error, "response", None)) is None:
                    reason = error.strerror or type(error).__name__
                    break
                reason = f"HTTP {response.status_code} {response.reason}".strip()
                if pause is None or response.status_code not in _RETRY_STATUSES:
                    break
                progress.report(f"{reason}; trying {self.filename} again")
                time.sleep(_pause_after(response, pause))
        raise InputError(
            f"cannot download {self.url} ({reason}); fetch it by hand and put it at "
            f"{self.local_folders()[0] / self.filename}"
        )

    def _retrieve(self) -> Path:
        import pooch

        progress.report(f"downloading {self.filename}")
        pooch.get_logger().setLevel("WARNING")
        downloader = pooch.HTTPDownloader(headers={"User-Agent": "lmduel"}, timeout=60)
        return Path(
            pooch.retrieve(
                self.url, self.checksum, self.filename, self._cache, downloader=downloader
            )
        )


def _pause_after(response: Any, least: int) -> float:
    asked = response.headers.get("Retry-After", "")
    return min(max(float(asked), least), _LONGEST_PAUSE) if asked.isdecimal() else least
