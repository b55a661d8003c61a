"""Detection of a text file's character encoding, and decoding."""

import codecs
from contextlib import suppress
from mmap import mmap
from typing import NamedTuple

lazy from bs4.dammit import UnicodeDammit

from shelfcast.errors import InputError, OptionName

# Text that is not UTF-8 and has no byte order mark is assumed to be in this encoding.
FALLBACK_ENCODING = "cp1252"


class Utf8Content(NamedTuple):
    """A file's content as UTF-8, and whether `FALLBACK_ENCODING` was assumed in decoding it."""

    content: bytes | mmap
    is_encoding_assumed: bool


class _DecodedText(NamedTuple):
    text: str
    encoding: str


def decode_text(content: bytes, label: str, encoding: str | None = None) -> str:
    """Return `content` as text. `encoding` replaces `FALLBACK_ENCODING`; `label` is for errors."""
    return _detect_and_decode(content, label, encoding).text


def convert_to_utf8(content: bytes | mmap, label: str, encoding: str | None) -> Utf8Content:
    """Return `content` as UTF-8. If it is UTF-8 already it is unchanged, with any byte order mark.

    Code pages are not detected: a file does not identify its own, and a few names are too small a
    sample to infer it from. `encoding` replaces `FALLBACK_ENCODING`, and `label` is for errors.
    """
    decoded = _detect_and_decode(bytes(content), label, encoding)
    return Utf8Content(
        content if decoded.encoding == "utf-8" else decoded.text.encode(),
        is_encoding_assumed=not encoding and decoded.encoding == FALLBACK_ENCODING,
    )


def _detect_and_decode(content: bytes, label: str, encoding: str | None) -> _DecodedText:
    """Decode `content` by its byte order mark, else as UTF-8, else as `encoding` or the fallback.

    UTF-8 precedes `encoding` because a run also reads the files that earlier runs wrote.
    """
    if b"\0" not in content:  # The common case avoids the slow import of bs4.
        with suppress(UnicodeDecodeError):
            return _DecodedText(content.decode("utf-8-sig"), "utf-8")
    candidates = ["utf-8", encoding or FALLBACK_ENCODING]
    if encoding and encoding.startswith(("utf-16", "utf-32")):
        # These and UTF-8 can each decode the other without an error, so null bytes decide.
        candidates = [encoding if b"\0" in content else "utf-8"]
    detection = UnicodeDammit(content, user_encodings=candidates)
    text = detection.unicode_markup or ""
    detected_encoding = codecs.lookup(detection.original_encoding or "utf-8").name
    is_accepted = (
        detected_encoding in candidates
        or detection.original_encoding == detection.detector.sniffed_encoding
    )
    if is_accepted and not detection.contains_replacement_characters and "\0" not in text:
        return _DecodedText(text, detected_encoding)
    if encoding:
        raise InputError(
            "invalid_format",
            f"the file is not {encoding} text.",
            source=label,
            option="encoding",
            hint=t"Correct {OptionName('encoding')}, or omit it.",
        )
    raise InputError(
        "invalid_format",
        "the file is not CSV, Excel or Parquet, or its text has an unusual encoding.",
        source=label,
        option="encoding",
        hint=t"Save it as CSV, or name the encoding with {OptionName('encoding')}.",
    )
