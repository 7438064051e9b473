"""Fits, and their scores of each split, as files named by their keys.

The cache is such a store, as is a run's folder of models.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from lmduel._util.arrays import Floats
from lmduel._util.files import cache_folder, replacing, require_writable
from lmduel._util.tensorfile import read_metadata, read_tensors, refusing_damage, write_tensors
from lmduel.baselines.cross_fitting import cross_fitted
from lmduel.errors import InputError
from lmduel.harness.cache import eviction
from lmduel.harness.cache.compression import compressed, decompressed
from lmduel.harness.cache.saving import Metadata, UnsavableError, unpack
from lmduel.model import State


@dataclass(frozen=True)
class Fit:
    metadata: Metadata
    arrays: State


@dataclass(frozen=True)
class Scores:
    log_probs: Floats
    seconds: float
    by_fold: Floats | None = None  # of the validation split, where anything was tuned on it

    def without_fold(self, fold: int) -> Floats:
        return self.log_probs if self.by_fold is None else self.by_fold[fold]

    @property
    def cross_fitted(self) -> Floats:
        return self.log_probs if self.by_fold is None else cross_fitted(self.by_fold)


@dataclass(frozen=True)
class SystemOutputs:
    """A translator's or a classifier's scores: what it made of a split."""

    arrays: State
    seconds: float


@dataclass(frozen=True)
class Store:
    folder: Path
    transient: set[str] = field(default_factory=set)  # keys that no later run will ask for

    @staticmethod
    def cache() -> "Store":
        return Store(cache_folder() / "rows")

    @staticmethod
    @contextmanager
    def opened(cached: bool) -> Iterator["Store"]:
        """The cache, or a store that lasts only as long as the block."""
        if not cached:
            with tempfile.TemporaryDirectory(
                prefix="lmduel-", ignore_cleanup_errors=True
            ) as folder:
                yield Store(Path(folder))
            return
        store = Store.cache()
        require_writable(store.folder)
        with eviction.kept_within_size(store.folder):
            try:
                yield store
            finally:
                for path in (path for key in store.transient for path in store.files_of(key)):
                    path.unlink(missing_ok=True)

    @staticmethod
    def can_cache() -> bool:
        try:
            require_writable(Store.cache().folder)
        except InputError:
            return False
        return True

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.row"

    def scores_path(self, key: str, split_digest: str) -> Path:
        return self.folder / f"{key}-{split_digest}.scores"

    def checkpoint(self, key: str) -> Path:
        return self.folder / f"{key}.checkpoint"

    def files_of(self, key: str) -> list[Path]:
        return sorted(self.folder.glob(f"{key}*"))

    def write(self, key: str, fit: Fit) -> None:
        arrays, layouts = compressed(fit.arrays)
        write_tensors(self.path(key), "row", arrays, fit.metadata | {"compressed": layouts})

    def write_scores(self, key: str, split_digest: str, scores: Scores) -> None:
        arrays = {"log_probs": scores.log_probs}
        if scores.by_fold is not None:
            arrays["by_fold"] = scores.by_fold
        self.write_outputs(key, split_digest, SystemOutputs(arrays, scores.seconds))

    def write_outputs(self, key: str, split_digest: str, outputs: SystemOutputs) -> None:
        write_tensors(
            self.scores_path(key, split_digest), "scores", outputs.arrays, outputs.seconds
        )

    def write_files(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            with replacing(self.folder / Path(name).name) as scratch:
                scratch.write_bytes(data)

    def read(self, key: str, verify: bool = True) -> Fit:
        arrays, metadata = read_tensors(self.path(key), "row", verify)
        if metadata["key"] != key:
            raise InputError(f"{self.path(key)} was overwritten by another model; run again")
        with refusing_damage(f"{self.path(key)} is damaged"):
            return Fit(metadata, decompressed(arrays, metadata.get("compressed", {})))

    def metadata(self, key: str) -> Metadata:
        return read_metadata(self.path(key), "row")

    def has(self, key: str) -> bool:
        """Whether the fit is there and whole."""
        try:
            _, metadata = read_tensors(self.path(key), "row")
        except InputError:
            return False
        eviction.mark_used(self.path(key))
        return metadata["key"] == key

    def scores(self, key: str, split_digest: str) -> Scores | None:
        if not (found := self.outputs(key, split_digest)):
            return None
        return Scores(found.arrays["log_probs"], found.seconds, found.arrays.get("by_fold"))

    def outputs(self, key: str, split_digest: str) -> SystemOutputs | None:
        """None if they are missing or damaged."""
        try:
            arrays, seconds = read_tensors(self.scores_path(key, split_digest), "scores")
        except InputError:
            return None
        copies = {name: array.copy() for name, array in arrays.items()}  # so the file can close
        return SystemOutputs(copies, seconds)

    def model(self, key: str) -> Any:
        return self.models([key])[0]

    def models(self, keys: list[str]) -> list[Any]:
        """Or systems. A part that they share is one object."""

        @cache
        def once(key: str) -> Any:
            fit = self.read(key)
            if not fit.metadata["saved"]:
                raise UnsavableError(fit.metadata["spec"])
            return unpack(fit.arrays, fit.metadata["saved"], once)

        return list(map(once, keys))

    def copy_to(self, other: "Store", key: str) -> None:
        """A hard link where the two share a disk. Fits are replaced, never written into."""
        with replacing(other.path(key)) as scratch:
            try:
                os.link(self.path(key), scratch)
            except OSError:
                shutil.copyfile(self.path(key), scratch)

    def listing(self) -> list[dict[str, Any]]:
        sizes: dict[str, int] = {}
        for path in self.folder.glob("[!.]*.scores"):
            key = path.name.partition("-")[0]
            sizes[key] = sizes.get(key, 0) + path.stat().st_size
        records = []
        for path in sorted(self.folder.glob("[!.]*.row"), key=lambda path: path.stat().st_mtime):
            try:
                metadata = self.metadata(path.stem)
            except InputError:
                metadata = {"spec": "(damaged)", "tokens": 0}
            made = datetime.fromtimestamp(path.stat().st_mtime).strftime("%Y-%m-%d %H:%M")
            about = {"made": made, "model": metadata["spec"], "train_tokens": metadata["tokens"]}
            size = path.stat().st_size + sizes.get(path.stem, 0)
            records.append({"key": path.stem, **about, "bytes": size})
        return records

    def clear(self) -> int:
        """Remove only what lmduel put there. Returns the bytes freed."""
        paths = [path for own in eviction.entries(self.folder).values() for path in own]
        freed = sum(path.stat().st_size for path in paths)
        for path in paths:
            path.unlink(missing_ok=True)
        return freed
