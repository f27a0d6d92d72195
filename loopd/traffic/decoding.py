"""Undo a reply's Content-Encoding, without letting a small body fill the memory."""

import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress

import brotli  # type: ignore[import-untyped]
import zstandard


def _zlib(window: int) -> Callable[[bytes, int], bytes]:
    return lambda body, most: zlib.decompressobj(window).decompress(body, most)


def _brotli(body: bytes, most: int) -> bytes:
    return bytes(brotli.Decompressor().process(body, output_buffer_limit=most))


def _zstd(body: bytes, most: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(most)


_DECODERS: Mapping[str, tuple[Callable[[bytes, int], bytes], ...]] = {
    "gzip": (_zlib(31),),
    "x-gzip": (_zlib(31),),
    "deflate": (_zlib(15), _zlib(-15)),  # servers send it with and without zlib's header
    "br": (_brotli,),
    "zstd": (_zstd,),
}


def decompress(body: bytes, encodings: str, limit: int) -> tuple[bytes, bool]:
    """Give the plain body, and whether it is within the limit. A body that cannot be decoded stays as it is."""
    for encoding in reversed(encodings.lower().split(",")):
        for decode in _DECODERS.get(encoding.strip(), ()):
            with suppress(zlib.error, brotli.error, zstandard.ZstdError):
                if len(body := decode(body, limit + 1)) > limit:
                    return body[:limit], False
                break
    return body, True
