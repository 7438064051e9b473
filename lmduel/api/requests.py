"""From what a user typed to a request for a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmduel._util.files import PathLike
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.loading import is_named, load_corpus, read_test_set
from lmduel.corpora.named import NAMED
from lmduel.corpora.options import TextOptions
from lmduel.corpora.sources import Source
from lmduel.corpora.view import signature_difference
from lmduel.errors import InputError
from lmduel.harness.rescoring import Rescoring
from lmduel.harness.results import Results, read_results
from lmduel.harness.runner import Request
from lmduel.harness.specs.suite import Suite, built_in_suites, load_suite
from lmduel.harness.specs.user_files import forget_files


@dataclass(frozen=True)
class Choice:
    suite: Suite
    earlier: Results | None  # the run whose results named the suite


def choose_suite(
    suite: PathLike | None, models: Sequence[str] | str, never_seen: bool = False
) -> Choice:
    forget_files()
    earlier, models = None, [models] if isinstance(models, str) else list(models)
    if suite is None and models:
        chosen = Suite(name="as typed")
    elif (
        suite
        and suite not in built_in_suites()
        and (Path(suite).is_dir() or Path(suite).suffix == ".json")
    ):
        earlier = read_results(suite)
        chosen = earlier.suite
    else:
        chosen = load_suite(suite or "standard")
    chosen = chosen.with_models(models).resolved()
    if never_seen and not chosen.never_seen:
        chosen = unpublished(chosen).model_copy(update={"never_seen": True})
    return Choice(chosen, earlier)


def unpublished(suite: Suite) -> Suite:
    """For a run that departs from the protocol that the published figures are of."""
    rows = [row.model_copy(update={"published": {}}) for row in suite.rows]
    return suite.model_copy(update={"rows": rows})


def make_request(
    source: Source | Corpus | None,
    choice: Choice,
    tests: Sequence[PathLike],
    text: dict[str, Any],
    lines_alone: bool = False,
    time_budget: float | None = None,
) -> Request:
    suite, earlier = choice.suite, choice.earlier
    if earlier:
        lines_alone = lines_alone or earlier.lines_alone
        time_budget = time_budget or earlier.time_budget
    given = {key: value for key, value in text.items() if value is not None}
    is_repeat = earlier is not None and source is None
    options = (earlier.corpus.options if earlier and is_repeat else suite.text) | given
    options = TextOptions().overridden(**options).model_dump(mode="json", exclude_unset=True)
    if source is None:
        source = earlier.corpus.name if earlier else suite.corpus or "sotu"
    corpus = source if isinstance(source, Corpus) else load_corpus(source, **options)
    if earlier and is_repeat and not given and (change := _change_since(earlier, corpus)):
        raise InputError(
            f"the corpus {corpus.name} has changed since that run: {change}; "
            f"to run on it as it is now, write lmduel run {corpus.name} --suite ..."
        )
    usual = NAMED[corpus.name].options if is_named(corpus.name) else TextOptions()
    expected, how_saved = usual.overridden(**suite.text), {"encoding", "column"}
    is_usual = corpus.options.model_dump(exclude=how_saved) == expected.model_dump(
        exclude=how_saved
    )
    if lines_alone or not is_usual:
        suite = unpublished(suite)
    accuracy = False
    if earlier and is_repeat:
        tests, accuracy = [*earlier.corpus.other_tests, *tests], bool(earlier.accuracy_sample)
    if tests:
        corpus = corpus.with_texts({f"test {test}": read_test_set(test, corpus) for test in tests})
    return Request(
        corpus,
        suite,
        options=options,
        accuracy=accuracy,
        lines_alone=lines_alone,
        time_budget=time_budget,
    )


def read_rescoring(
    valid: tuple[PathLike, PathLike] | None,
    test: tuple[PathLike, PathLike] | None,
    request: Request,
    repeated: Results | None,
) -> Rescoring | None:
    how = request.corpus.options.encoding, request.corpus.options.verbatim
    if valid and test:
        return Rescoring.read(valid, test, *how)
    if valid or test:
        raise InputError("give both --nbest-valid, to tune on, and --nbest-test, to measure")
    if not (repeated and (files := repeated.nbest)):
        return None
    found = Rescoring.read((files[0], files[1]), (files[2], files[3]), *how)
    if found.digest != repeated.nbest_hash:
        raise InputError(
            "the n-best lists or references have changed since that run; to use them as they are "
            "now, name them with --nbest-valid and --nbest-test"
        )
    return found


def _change_since(earlier: Results, corpus: Corpus) -> str | None:
    then = earlier.corpus
    if corpus.signature != then.signature:
        return signature_difference(corpus.signature, then.signature)
    if then.text_signature not in (None, corpus.text_signature):
        return "the validation or test text differs"
    is_same = then.train_text_hash in (None, corpus.view.train_text_hash)
    return None if is_same and then.train_hash == corpus.train_hash else "the training text differs"
