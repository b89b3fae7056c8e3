"""Reading files and typed values, allowing for byte order marks, CRLF and stray quotes."""

from __future__ import annotations

import codecs
import unicodedata
from pathlib import Path

from .errors import HwconfigError

MAX_FILE_BYTES = 16 * 2**20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u300c\u300d\u00ab\u00bb"
_PUNCTUATION = {
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212\u30fc"), "-"),
    **dict.fromkeys(map(ord, "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"), ""),
    **dict.fromkeys(map(ord, _QUOTES), " "),
    0x3001: ",",
    0x3002: ".",
    0x2264: "<=",
    0x2265: ">=",
}


def read_bytes(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise HwconfigError(f"cannot read {what}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise HwconfigError(
            f"{what} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.",
            "Check that it is the file that you meant.",
        )
    return data


def encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[:1] != b"\0" and data[1:2] == b"\0":
        return "utf-16-le"
    if data[:1] == b"\0" and data[1:2] != b"\0":
        return "utf-16-be"
    return "utf-8"


def read_text(path: Path, what: str, errors: str = "strict") -> str:
    """A file's text, whatever its byte order mark and line ends. `what` names it in errors."""
    data = read_bytes(path, what)
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        raise HwconfigError(
            f"{what} is not {encoding.upper()} text (at byte {error.start}).", "Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unquote(value: str) -> str:
    return value.strip().strip(_QUOTES).strip()


def plain(value: str) -> str:
    """A typed value without an input method's punctuation and without quotes."""
    return unicodedata.normalize("NFKC", value).translate(_PUNCTUATION).strip()


def words(value: str) -> list[str]:
    """The items of a typed list."""
    return plain(value).replace(",", " ").replace(";", " ").split()


def squeeze(name: str) -> str:
    """A name as it is compared: without case, spaces, dashes or underscores."""
    return name.lower().replace(" ", "").replace("-", "").replace("_", "")
