"""Find a named corpus's files on this machine, or fetch them and check their hash."""

import os
from dataclasses import dataclass
from pathlib import Path

from lmduel._util import progress
from lmduel._util.files import cache_folder
from lmduel.errors import InputError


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

    def _fetch(self) -> Path:
        import pooch

        progress.report(f"downloading {self.filename}")
        pooch.get_logger().setLevel("WARNING")
        downloader = pooch.HTTPDownloader(headers={"User-Agent": "lmduel"}, timeout=60)
        try:
            return Path(
                pooch.retrieve(
                    self.url, self.checksum, self.filename, self._cache, downloader=downloader
                )
            )
        except ValueError:
            reason = "what arrived does not match its checksum"
        except OSError as error:
            reason = error.strerror or type(error).__name__
        raise InputError(
            f"cannot download {self.url} ({reason}); fetch it by hand and put it at "
            f"{self.local_folders()[0] / self.filename}"
        )
