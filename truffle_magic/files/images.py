"""Recognise an image, and check that it is whole: a provider refuses every later request if not."""

import io
import re

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Image, Result

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_SIDE = 8000
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<gif>GIF8[79]a(?=.{,7}[\0-\x08\x80-\xff]))",
    re.DOTALL,
)


class UnusableImage(TruffleError):
    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(f"{cause} {way_out}")
        self.cause = cause


def image_format(start: bytes) -> str | None:
    match = _SIGNATURE.match(start)
    return match.lastgroup if match else None


def image_result(data: bytes, name: str) -> Result:
    import imagesize  # type: ignore[import-untyped]  # Slow to import, and seldom needed.

    kind = image_format(data)
    width, height = imagesize.get(io.BytesIO(data), exif_rotation=False)
    if min(width, height) < 1 or not _has_its_end(kind, data):
        raise UnusableImage(
            f"{name} ({len(data):,} bytes) is not a whole PNG, JPEG, GIF or WebP image.",
            "Save it again, or inspect it with bash.",
        )
    if max(width, height) > MAX_SIDE:
        raise UnusableImage(
            f"{name} is {width}×{height} pixels, over the {MAX_SIDE} a side that models accept.",
            "Read a smaller copy.",
        )
    text = f"{name}: an image of {width}×{height} pixels, {len(data):,} bytes."
    return Result(text=text, images=(Image(data, f"image/{kind}"),))


def _has_its_end(kind: str | None, data: bytes) -> bool:
    match kind:
        case "png":
            return b"IEND\xaeB`\x82" in data
        case "jpeg":  # A photo holds a thumbnail, which has a start and an end of its own.
            return data.count(b"\xff\xd9") >= data.count(b"\xff\xd8\xff")
        case "gif":
            return data.endswith(b"\0;")
    return kind == "webp" and len(data) >= 8 + int.from_bytes(data[4:8], "little")
