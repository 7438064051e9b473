"""Build KenLM's programs from its source archive on PyPI, once. Prints the folder that has them.

Needs CMake, a C++ compiler, zlib and Boost (program_options, system, thread, test).
"""

import subprocess
import sys
import tarfile
from pathlib import Path

import platformdirs

VERSION = "0.3.0"
PROGRAMS = ["lmplz", "query", "build_binary"]


def kenlm_programs():
    home = Path(platformdirs.user_cache_dir("lmduel-benchmarks"))
    source = home / f"kenlm-{VERSION}"
    build = source / "build"
    if not all((build / "bin" / name).exists() for name in PROGRAMS):

        def call(*line):
            subprocess.run(line, check=True, stdout=sys.stderr)

        download = ["download", "--no-deps", "--no-binary", "kenlm", f"kenlm=={VERSION}"]
        call(sys.executable, "-m", "pip", *download, "--dest", home)
        with tarfile.open(home / f"kenlm-{VERSION}.tar.gz") as archive:
            archive.extractall(home, filter="data")
        call("cmake", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Release")
        call("cmake", "--build", build, "--parallel", "2", "--target", *PROGRAMS)
    return build / "bin"


if __name__ == "__main__":
    print(kenlm_programs())
