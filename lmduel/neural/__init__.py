"""Neural models. The modules that a spec needs for `nplm` or `hf` import no torch."""

import os

# By default torch's idle threads spin for milliseconds. On a machine that is doing anything else,
# that makes small training steps ten times slower. It must be said before torch is loaded.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
