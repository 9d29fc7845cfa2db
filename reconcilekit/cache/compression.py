"""Keeps the objects of one watch compressed. They are much alike, so the first serves as the dictionary for all."""

import zstandard

_LARGEST_DICTIONARY = 2**16


class Compressor:
    def __init__(self, sample: bytes) -> None:
        dictionary = zstandard.ZstdCompressionDict(
            sample[:_LARGEST_DICTIONARY], dict_type=zstandard.DICT_TYPE_RAWCONTENT
        )
        dictionary.precompute_compress(level=1)
        self._compress = zstandard.ZstdCompressor(level=1, dict_data=dictionary).compress
        self.expand = zstandard.ZstdDecompressor(dict_data=dictionary).decompress

    def compress(self, json: bytes) -> bytes:
        # A copy sheds the spare room of the result.
        return bytes(memoryview(self._compress(json)))
