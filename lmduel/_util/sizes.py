"""Sizes in bytes, as people write them."""

import re

from lmduel.errors import InputError

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([KMGT])(I?))?B?", re.IGNORECASE)


def parse_size(size: str | float, name: str) -> int:
    """20M and 20MB are millions of bytes, and 20MiB is the binary size."""
    found = _SIZE.fullmatch(size.strip() if isinstance(size, str) else f"{size:.0f}")
    if found:
        power = " KMGT".index((found[2] or " ").upper())
        count = float(found[1]) * (1024 if found[3] else 1000) ** power
        if 1 <= count < 2**63:
            return round(count)
    raise InputError(f"{name} {size} is not a size; write one like 500K, 20MB or 1.5G")


def size_text(size: float) -> str:
    """To three figures."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
