"""Finished fits, one file each, named by their keys. The cache is such a store, as is a run's."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from lmduel._util.arrays import Floats
from lmduel._util.files import cache_folder, replacing
from lmduel._util.tensorfile import read_tensors, write_tensors
from lmduel.errors import InputError
from lmduel.harness import inputs
from lmduel.harness.cache.saving import Facts, UnsavableError, unpack
from lmduel.model import Model, State


@dataclass(frozen=True)
class Entry:
    facts: Facts
    arrays: State

    def scores(self, split: str) -> Floats | None:
        return self.arrays.get(f"scores/{split}")

    def without_model(self) -> "Entry":
        """The scores in memory, so that the file is not held open."""
        scores = {name: a.copy() for name, a in self.arrays.items() if name.startswith("scores/")}
        return Entry(self.facts, scores)


@dataclass(frozen=True)
class Store:
    folder: Path

    @staticmethod
    def cache() -> "Store":
        return Store(cache_folder() / "rows")

    @staticmethod
    @contextmanager
    def temporary() -> Iterator["Store"]:
        with tempfile.TemporaryDirectory(prefix="lmduel-", ignore_cleanup_errors=True) as folder:
            yield Store(Path(folder))

    @staticmethod
    def opened(cached: bool) -> AbstractContextManager["Store"]:
        return nullcontext(Store.cache()) if cached else Store.temporary()

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.row"

    def checkpoint(self, key: str) -> Path:
        return self.folder / f"{key}.checkpoint"

    def write(self, key: str, entry: Entry) -> None:
        write_tensors(self.path(key), "row", entry.arrays, entry.facts)

    def write_bytes(self, key: str, data: bytes) -> None:
        with replacing(self.path(key)) as scratch:
            scratch.write_bytes(data)

    def read(self, key: str, verify: bool = True) -> Entry:
        arrays, facts = read_tensors(self.path(key), "row", verify)
        return Entry(facts, arrays)

    def find(self, key: str) -> Entry | None:
        """None if the entry is missing, damaged or made from files that have changed."""
        try:
            entry = self.read(key)
        except InputError:
            return None
        is_good = entry.facts["key"] == key and inputs.are_unchanged(entry.facts["inputs"])
        return entry if is_good else None

    def model(self, key: str) -> Model:
        @cache
        def once(key: str) -> Model:
            entry = self.read(key)
            if not entry.facts["saved"]:
                raise UnsavableError(entry.facts["spec"])
            return unpack(entry.arrays, entry.facts["saved"], once)

        return once(key)

    def copy_to(self, other: "Store", key: str) -> None:
        """A hard link where the two share a disk. Entries are replaced, never written into."""
        with replacing(other.path(key)) as scratch:
            try:
                os.link(self.path(key), scratch)
            except OSError:
                shutil.copyfile(self.path(key), scratch)

    def listing(self) -> list[dict[str, Any]]:
        records = []
        for path in sorted(self.folder.glob("[!.]*.row"), key=lambda path: path.stat().st_mtime):
            try:
                facts = self.read(path.stem, verify=False).facts
            except InputError:
                facts = {"spec": "(damaged)", "tokens": 0}
            made = datetime.fromtimestamp(path.stat().st_mtime).strftime("%Y-%m-%d %H:%M")
            about = {"made": made, "model": facts["spec"], "train_tokens": facts["tokens"]}
            records.append({"key": path.stem, **about, "bytes": path.stat().st_size})
        return records

    def clear(self) -> int:
        """Remove only what lmduel put there. Returns the bytes freed."""
        paths = [
            path for kind in ("row", "checkpoint", "png") for path in self.folder.glob(f"*.{kind}")
        ]
        freed = sum(path.stat().st_size for path in paths)
        for path in paths:
            path.unlink(missing_ok=True)
        return freed
