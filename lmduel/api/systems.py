"""Saved translators and classifiers: taken out of a run, loaded, and put to work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmduel._util.files import PathLike
from lmduel._util.frames import DataFrame, Records, frame
from lmduel.api.model_files import require_suitable
from lmduel.corpora.documents import whole_records
from lmduel.corpora.sources import Source, ending, name_of, paths_of
from lmduel.corpora.tables import Columns, Record
from lmduel.errors import InputError
from lmduel.harness.cache.loading import load_system
from lmduel.harness.cache.saving import save_model
from lmduel.harness.cache.store import Store
from lmduel.harness.results import Results, SeedResult
from lmduel.harness.specs.registry import system_class
from lmduel.tasks.system import FILE_KINDS, Conditions, System, cell_name

if TYPE_CHECKING:
    from lmduel.tasks.sentiment.classifier import Records as Bags

_RECORDS_AT_ONCE = 10_000


@dataclass(repr=False)
class SavedSystem:
    system: Any

    def __post_init__(self) -> None:
        self.notes = list(dict.fromkeys(note for one in self.system.walk() for note in one.notes))

    def save(self, path: PathLike) -> None:
        require_suitable(Path(path), [type(self.system)])
        save_model(self.system, path, FILE_KINDS[self.system.task])


class Translator(SavedSystem):
    def translate(
        self, text: Source, *, encoding: str = "utf-8", column: str | None = None
    ) -> list[str]:
        """A line for each line or record of a file, or for each string of a list."""
        from lmduel.tasks.translation.texts import SourceText, require_short, tokenised

        lines = [one.text for one in whole_records(text, encoding, Columns(column))]
        vocabulary = self.system.vocabulary
        source = SourceText(tokenised(lines, vocabulary.tokenizer), vocabulary)
        require_short(sentences := source.sentences, name_of(text))
        return source.written(self.system.translate(sentences)) if lines else []


class Classifier(SavedSystem):
    def classify(
        self,
        text: Source,
        *,
        encoding: str = "utf-8",
        column: str | None = None,
        id: str | None = None,
    ) -> DataFrame:
        """A row for each line or record. `margin` is how far its label leads the next one.

        A blank one gets neither.
        """
        found = [one for some in self.batches(text, encoding, Columns(column, id)) for one in some]
        return frame(found, ["record", "id", "label", "margin"])

    def batches(self, text: Source, encoding: str, columns: Columns) -> Iterator[Records]:
        labels, done = self.system.details["labels"], 0
        for bags, records in self._bags(text, encoding, columns):
            found = []
            for margins, record in zip(self.system.margins(bags), records, strict=True):
                done += 1
                second, first = sorted(margins.tolist())[-2:]
                verdict = {"label": labels[margins.argmax()], "margin": first - second}
                if record is not None and not record.text.strip():
                    verdict = dict.fromkeys(verdict)
                found.append({"record": done, "id": record and record.id} | verdict)
            yield found

    def _bags(
        self, text: Source, encoding: str, columns: Columns
    ) -> Iterator[tuple["Bags", Sequence[Record | None]]]:
        from lmduel.tasks.sentiment.bags import bags, read_counts, reads_text, words_of

        vocabulary, paths = self.system.vocabulary, paths_of(text)
        if reads_text(vocabulary):
            records = whole_records(text, encoding, columns)
            while some := list(islice(records, _RECORDS_AT_ONCE)):
                yield (
                    bags((words_of(one.text) for one in some), vocabulary),
                    some,
                )
        elif len(paths) == 1 and ending(paths[0]) == ".svmlight":
            counts, labels = read_counts(paths[0], vocabulary)
            yield counts, [None] * len(labels)
        else:
            raise InputError(
                "amazon comes as counts without their words, so its systems label only .svmlight "
                "files; to label text, fit one on a folder of tables"
            )


def load_translator(path: PathLike, *, device: str = "cpu") -> Translator:
    return Translator(_loaded(path, FILE_KINDS["translation"], device))


def load_classifier(path: PathLike, *, device: str = "cpu") -> Classifier:
    return Classifier(_loaded(path, FILE_KINDS["sentiment"], device))


def _loaded(path: PathLike, kind: str, device: str) -> System:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; lmduel export writes a run's row as a file")
    system = load_system(path, kind)
    system.move_to(device)
    return system


def exported_system(
    results: Results, seed: SeedResult, store: Store, source: str | None, target: str | None
) -> Translator | Classifier:
    """Without a source, the classifiers of all the domains but the target vote."""
    if results.task == "translation":
        return Translator(store.model(seed.model))
    domains = list(results.corpus.groups)
    for name in (source, target):
        if name is not None and name not in domains:
            raise InputError(f"{name} is no domain of this run, which has {', '.join(domains)}")
    if source is not None:
        return Classifier(store.model(seed.systems[cell_name((source, target or source))]))
    domains = [name for name in domains if name != target]
    keys = [seed.systems[cell_name((name, target or name))] for name in domains]
    parts = store.models(keys)
    vote = system_class("@vote")(parts[0].vocabulary)
    vote.parts = parts
    vote.fit(None, Conditions())
    vote.notes.append(
        f"this is a vote of the systems trained on {', '.join(domains)}; --source takes one"
    )
    return Classifier(vote)
