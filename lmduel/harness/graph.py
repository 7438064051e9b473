"""Specs as a graph of fits. A node's key covers all that its fit depends on."""

import uuid
from dataclasses import replace
from functools import cache

from lmduel.baselines.arpa.imported import ArpaSettings
from lmduel.baselines.arpa.reader import read_vocabulary
from lmduel.corpora.options import RowOptions
from lmduel.corpora.pieces import Pieces
from lmduel.corpora.view import View
from lmduel.corpora.views import Views
from lmduel.errors import InputError
from lmduel.evaluation import spread_sample
from lmduel.harness.cache.fingerprint import code_digest, digest, file_digest
from lmduel.harness.nodes import Data, Node
from lmduel.harness.row_tokens import shared_pieces
from lmduel.harness.specs.registry import WIDENED
from lmduel.harness.specs.spec import Spec
from lmduel.model import Settings
from lmduel.neural.pretrained.model import PretrainedSettings

TRAIN_SAMPLE = 20_000


class Graph:
    """Makes nodes, each only once, and refuses those that cannot be fitted."""

    def __init__(
        self,
        views: Views,
        device: str,
        lines_alone: bool = False,
        time_budget: float | None = None,
        memory: int | None = None,
    ) -> None:
        if lines_alone and views.corpus.vocabulary.eos < 0:
            raise InputError(
                f"{views.corpus.name} is one stream without lines; leave out --lines-alone"
            )
        self.views, self.device = views, device
        self.lines_alone, self.time_budget, self.memory = lines_alone, time_budget, memory
        self.data: dict[str, Data] = {}
        self._view_of: dict[Node, View] = {}
        self._nodes: dict[tuple[object, ...], Node] = {}
        self._run = uuid.uuid4().hex
        self._data, self._code = cache(self._data_of), cache(code_digest)
        self._file_digest, self._file_vocabulary = cache(file_digest), cache(read_vocabulary)
        self._pretrained_files = cache(PretrainedSettings.files)

    def view_of(self, node: Node) -> View:
        return self._view_of[node]

    def row(self, spec: Spec, seed: int, never_seen: bool = False) -> Node:
        self._require_files(spec)
        pieces = shared_pieces(spec, self.views, self._file_vocabulary, self._pretrained_files)
        plain = self._node(spec, seed, pieces, seen_only=False)
        if not never_seen:
            return plain
        view = self.view_of(plain)
        narrow = self._node(spec, seed, pieces, seen_only=True)
        if len(self.view_of(narrow).vocabulary) == len(view.vocabulary):
            return narrow if spec.is_seeded else plain  # beside a pretrained part, they differ
        if any(one.is_outside for one in spec.walk()):
            raise InputError("a row of scores cannot take the never-seen correction; turn it off")
        # A count model may do better by its own smoothing. A network never learns these words.
        return self._widened(view, narrow) if spec.is_seeded else self._widened(view, narrow, plain)

    def exported(self, spec: Spec, row: Node) -> Node:
        """A row that brings texts together is ranked as any other, but ships all their words."""
        view = self.view_of(row)
        if not (view.has_own_text and (spec.is_mixture or spec.row.pool)):
            return row
        return self._over(self.views.with_rare_words(view), row)

    def with_commits(self, spec: Spec) -> Spec:
        """Each model from the hub with the commit in use, so that the spec means it for good."""
        settings = spec.settings
        is_pretrained = isinstance(settings, PretrainedSettings)
        if is_pretrained and (commit := self._pretrained_files(settings).commit):
            settings = settings.model_copy(update={"revision": commit})
        return replace(spec, settings=settings, parts=tuple(map(self.with_commits, spec.parts)))

    def _require_files(self, spec: Spec) -> None:
        for one in spec.walk():
            for path in filter(None, [*one.paths(), one.row.train]):
                if not path.exists():
                    raise InputError(f"{one.family}: {path} does not exist")

    def _node(self, spec: Spec, seed: int, pieces: Pieces | None, seen_only: bool) -> Node:
        seed = seed if spec.is_seeded else 0
        name = spec, seed, pieces, seen_only
        if name not in self._nodes:
            make = self._mixture if spec.is_mixture else self._leaf
            self._nodes[name] = make(spec, seed, pieces, seen_only)
        return self._nodes[name]

    def _mixture(self, spec: Spec, seed: int, pieces: Pieces | None, seen_only: bool) -> Node:
        """Parts with different vocabularies are each widened to the words of all."""
        parts = [self._node(part, seed, pieces, seen_only) for part in spec.parts]
        if len({part.data for part in parts}) == 1:
            return self._keyed(spec, self.view_of(parts[0]), parts)
        union = self.views.union(tuple(dict.fromkeys(map(self.view_of, parts))))
        return self._keyed(spec, union, [self._over(union, part) for part in parts])

    def _leaf(self, spec: Spec, seed: int, pieces: Pieces | None, seen_only: bool) -> Node:
        row = spec.row.model_copy(update={"tokens": None})
        if isinstance(spec.settings, ArpaSettings) and not self._has_fixed_words(row, pieces):
            view = self.views.of_file(self._file_vocabulary(spec.settings.path).words, pieces)
            return self._on(view, spec, seed)
        view = self.views.view(row, pieces)
        if isinstance(spec.unadapted.settings, PretrainedSettings):  # it has seen every token
            return self._on(view, spec, seed)
        return self._on(view.seen_only if seen_only else view, spec, seed)

    def _has_fixed_words(self, row: RowOptions, pieces: Pieces | None) -> bool:
        return not row.is_default or (pieces is None and bool(self.views.corpus.options.vocab))

    def _on(self, view: View, spec: Spec, seed: int) -> Node:
        """A model, and those that it builds on, over one view."""
        if isinstance(settings := spec.settings, PretrainedSettings):
            spec = replace(spec, settings=settings.pinned(self._pretrained_files(settings)))
        name = "on", view, replace(spec, row=RowOptions()), seed
        if name not in self._nodes:
            parts = [self._on(view, part, seed if part.is_seeded else 0) for part in spec.parts]
            spec.settings.check(view.vocabulary, view.events["train"])
            is_seeded = not spec.is_outside and spec.model.seeded
            own_seed = spec.seed_of_member(seed) if is_seeded else 0
            self._nodes[name] = self._keyed(spec, view, parts, own_seed)
        return self._nodes[name]

    def _over(self, view: View, node: Node) -> Node:
        has_them = self.view_of(node).vocabulary.words == view.vocabulary.words
        return node if has_them else self._widened(view, node)

    def _widened(self, view: View, *parts: Node) -> Node:
        return self._keyed(Spec(WIDENED, Settings(), (parts[0].spec,)), view, list(parts))

    def _keyed(self, spec: Spec, view: View, parts: list[Node], seed: int = 0) -> Node:
        data, code = self._data(view), self._code(spec.family)
        is_neural = not spec.is_outside and spec.model.kind != "classical"
        asked = [spec.family, spec.settings.model_dump(mode="json"), seed, data.key, code]
        asked += [self.device if is_neural else "", list(map(self._file_digest, spec.paths()))]
        budget = self.time_budget if is_neural and spec.unadapted.learns else None
        asked += [budget, self.lines_alone and spec.is_combination]  # which is tuned on scores
        request, key = node_keys(asked, parts, code is not None, self._run)
        splits = ("valid", "test") if spec.is_outside else tuple(data.splits)
        if spec.is_combination:
            splits = tuple(split for split in splits if all(split in p.splits for p in parts))
        node = Node(
            spec,
            tuple(parts),
            data.key,
            splits,
            seed,
            self.device,
            request,
            key,
            budget,
            self.memory,
        )
        self._view_of[node] = view
        return node

    def _data_of(self, view: View) -> Data:
        splits = dict(view.events)
        train = splits.pop("train")
        if not view.has_own_text:
            splits["train"] = train[spread_sample(len(train), TRAIN_SAMPLE)]
        data = Data(view.vocabulary, train, splits, self.lines_alone)
        return self.data.setdefault(data.key, data)


def node_keys(asked: object, parts: list[Node], can_be_kept: bool, run: str) -> tuple[str, str]:
    """A node's `request` and `key`. What rests on a fit for this run alone is for it alone too."""
    request = digest([asked, [part.request for part in parts]])
    lasts = can_be_kept and all(part.key == part.request for part in parts)
    return request, request if lasts else digest([request, run])
