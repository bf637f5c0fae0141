"""Recognise an image, and check that it is whole: a provider refuses every later request if not."""

import re
import struct
import zlib

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Image, Result

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_SIDE = 8000
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<gif>GIF8[79]a(?=.{,7}[\0-\x08\x80-\xff]))",
    re.DOTALL,
)
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_format(start: bytes) -> str | None:
    match = _SIGNATURE.match(start)
    return match.lastgroup if match else None


def image_result(data: bytes, name: str) -> Result:
    kind = image_format(data)
    try:
        width, height = _MEASURES[kind or ""](data)
        _require(width and height)
    except (LookupError, ValueError, struct.error, zlib.error):
        raise TruffleError(
            f"{name} ({len(data):,} bytes) is not a whole PNG, JPEG, GIF or WebP image. "
            "Save it again, or inspect it with bash."
        ) from None
    if max(width, height) > MAX_SIDE:
        raise TruffleError(
            f"{name} is {width}×{height} pixels, over the {MAX_SIDE} a side that models accept. "
            "Read a smaller copy."
        )
    text = f"{name}: an image of {width}×{height} pixels, {len(data):,} bytes."
    return Result(text=text, images=(Image(data, f"image/{kind}"),))


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _png(data: bytes) -> tuple[int, int]:
    position, kinds = 8, [b""]
    while kinds[-1] != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        _require((zlib.crc32(data[position + 4 : end]),) == struct.unpack_from(">I", data, end))
        kinds.append(kind)
        position = end + 4
    _require(kinds[1] == b"IHDR" and b"IDAT" in kinds)
    return struct.unpack_from(">II", data, 16)


def _jpeg(data: bytes) -> tuple[int, int]:
    position = 2
    while (marker := data[position + 1]) not in _JPEG_FRAMES:
        _require(data[position] == 0xFF)
        is_padding = marker == 0xFF
        position += 1 if is_padding else 2 + int.from_bytes(data[position + 2 : position + 4])
    scan = data.index(b"\xff\xda", position)
    _require(data.find(b"\xff\xd9", scan) > 0)
    height, width = struct.unpack_from(">HH", data, position + 5)
    return width, height


def _gif(data: bytes) -> tuple[int, int]:
    _require(data.endswith(b"\0;"))
    return struct.unpack_from("<HH", data, 6)


def _webp(data: bytes) -> tuple[int, int]:
    length, kind = struct.unpack_from("<I4x4s", data, 4)
    _require(len(data) >= length + 8)
    if kind == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if kind == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    start_code, width, height = struct.unpack_from("<3sHH", data, 23)
    _require(start_code == b"\x9d\x01\x2a")
    return width & 0x3FFF, height & 0x3FFF


_MEASURES = {"png": _png, "jpeg": _jpeg, "gif": _gif, "webp": _webp}
