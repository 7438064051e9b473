"""What was really said, for each n-best list."""

import re
from collections import Counter

from lmduel.corpora.characters import BOM
from lmduel.corpora.documents import documents
from lmduel.corpora.sources import Source, name_of
from lmduel.decoding.nbest_formats import are_mostly_tabbed
from lmduel.errors import InputError

_FORMS = [
    re.compile(r"\s*(?P<id>.*?)\s*\|\|\|(?P<text>.*)"),
    re.compile(r" *(?P<id>[^\t]*?) *\t(?P<text>.*)"),
    re.compile(r"\s*(?P<id>\S+)(?P<text>.*)"),  # Kaldi's
    re.compile(r"(?P<text>.*)\((?P<id>[^()]+)\)\s*"),  # sclite's
]


def read_references(source: Source, ids: list[str], encoding: str) -> tuple[list[str], int]:
    """One for each id, and how many others there are."""
    files = documents(source, encoding, tables=False)
    lines = (
        "".join(chunk for file in files for chunk in file.chunks).replace(BOM, "").split("\n")[:-1]
    )
    wanted = set(ids)
    readings = [[m for line in lines if (m := form.fullmatch(line))] for form in _FORMS]
    found = max(readings, key=lambda matches: len(wanted & {match["id"] for match in matches}))
    texts = {match["id"]: match["text"] for match in found}
    if missing := [name for name in ids if name not in texts]:
        # Moses numbers its lists by line.
        has_one_each = len(lines) >= len(ids) and not "".join(lines[len(ids) :]).strip()
        if has_one_each and wanted == set(map(str, range(len(ids)))):
            return [lines[int(name)] for name in ids], 0
        raise InputError(
            f"{name_of(source)} has no reference for {len(missing):,} of the lists, such as "
            f"{missing[0]}; write each line as 'ID TEXT'"
        )
    if are_mostly_tabbed(list(texts.values())):
        raise InputError(f"{name_of(source)} has more columns than ID and TEXT; keep only those")
    if len(found) > len(texts):
        ((name, _),) = Counter(match["id"] for match in found).most_common(1)
        raise InputError(f"{name_of(source)} has more than one reference for {name}")
    return [texts[name] for name in ids], len(texts) - len(ids)
