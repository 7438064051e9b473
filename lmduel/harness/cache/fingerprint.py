"""A hash of the code that a family's figures depend on."""

import hashlib
import json
import sys
import uuid
from functools import cache
from importlib import metadata
from pathlib import Path

from lmduel._util.bytecode import PACKAGE, modules_behind, path_of
from lmduel.harness.inputs import edited_since_start
from lmduel.harness.specs import registry


@cache
def code_digest(family: str) -> str:
    """Of the modules that fit and score it, and the versions of the libraries under them."""
    if registry.is_ours(family):
        module = registry.family_class(family).__module__
        files = list(map(path_of, modules_behind(module, "lmduel.harness.fitting")))
        names = ["numpy", "numba", *["torch"] * (".neural." in module)]
        libraries = [metadata.version(name).partition("+")[0] for name in names]
    else:  # a user's model may use anything; `inputs` covers its own files
        files = sorted(PACKAGE.rglob("*.py"))
        libraries = sorted(p.name for folder in sys.path for p in Path(folder).glob("*.dist-info"))
    sources = [uuid.uuid4().hex if edited_since_start(path) else path.read_text() for path in files]
    return hashlib.sha256(json.dumps([sources, libraries]).encode()).hexdigest()
