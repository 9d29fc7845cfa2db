"""Carries JSON that nests deeper than Python can follow through a conversion, unread and unchanged.

The API server allows such values in free-form fields, and one object that cannot be converted fails every list.
"""

import re
import secrets

from reconcilekit.errors import Error

_DEEPEST = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])')


class DeepParts:
    def __init__(self) -> None:
        self._mark = f"nested-too-deeply-{secrets.token_hex(16)}-".encode()
        self._parts: list[bytes] = []

    def set_aside(self, text: bytes) -> bytes:
        """The document with a string in the place of each part that lies too deep."""
        kept, start, depth = [], 0, 0
        for token in _STRING_OR_BRACKET.finditer(text):
            depth += bool(token[1]) - bool(token[2])
            if token[1] and depth == _DEEPEST:
                kept += [text[start : token.start()], b'"%s%d"' % (self._mark, len(self._parts))]
                start = token.start()
            elif token[2] and depth == _DEEPEST - 1:
                self._parts.append(self.put_back(text[start : token.end()]))
                start = token.end()
        return b"".join([*kept, text[start:] if depth < _DEEPEST else b""])

    def put_back(self, text: bytes) -> bytes:
        if self._mark in text:
            text = re.sub(rb'(?<!\\)"%s(\d+)"' % self._mark, lambda mark: self._parts[int(mark[1])], text)
        if self._mark in text:
            raise Error(f"what nests over {_DEEPEST} levels deep can be passed on, but not turned into text")
        return text
