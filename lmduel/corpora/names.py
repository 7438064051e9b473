"""A token's name, which holds no whitespace, and the bytes that it stands for."""

import re

SPACE = "▁"
_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")


def name_for(text: str) -> str:
    """A space becomes SPACE. What cannot be printed, or would read as such, is given in bytes."""
    if text.isprintable() and SPACE not in text and "<0x" not in text:
        return text.replace(" ", SPACE)
    return "".join(map(_character_name, text))


def _character_name(character: str) -> str:
    if character == " ":
        return SPACE
    if character.isprintable() and character not in (SPACE, "<"):
        return character
    return "".join(map(byte_name, character.encode(errors="replace")))


def byte_name(byte: int) -> str:
    return f"<0x{byte:02X}>"


def bytes_of(name: str) -> bytes:
    """The inverse of `name_for` and `byte_name`."""
    spaced = name.replace(SPACE, " ").encode()
    return _BYTE.sub(lambda match: bytes([int(match[1], 16)]), spaced)
