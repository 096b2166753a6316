"""Decodes and encodes source files. Newlines and a byte order mark are preserved."""

import codecs
import io
import tokenize
from dataclasses import dataclass

from ..base.errors import FileError


@dataclass(frozen=True)
class Source:
    data: bytes
    encoding: str
    text: str

    @classmethod
    def decode(cls, data: bytes) -> "Source":
        """Decodes a script as Python does, obeying its coding comment."""
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
            return cls(data, encoding, data.decode(encoding))
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise FileError(f"cannot decode: {error}") from error

    @classmethod
    def decode_json(cls, data: bytes) -> "Source":
        """Decodes a notebook, which is always UTF-8."""
        encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            return cls(data, encoding, data.decode(encoding))
        except UnicodeError as error:
            raise FileError(f"cannot decode: {error}") from error

    def encode(self, text: str) -> bytes:
        """Encodes a new version of the text as the original was encoded."""
        # Some encodings, such as cp932, have two byte sequences for one character.
        if self.text.encode(self.encoding) != self.data:
            raise FileError(f"cannot write: {self.encoding} would change bytes outside the rewrite")
        return text.encode(self.encoding)
