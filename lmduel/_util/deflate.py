"""zlib, or Intel's, which is five times as fast and is built for x86-64 and ARM."""

try:
    from isal import isal_zlib as zlib
except ImportError:
    import zlib  # type: ignore[no-redef]

__all__ = ["zlib"]
