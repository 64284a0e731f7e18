"""Pictures in the forms that Python programs have them."""

import base64
import io
import os
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from pestle import _checks
from pestle._errors import InvalidArgumentError


@runtime_checkable
class Image(Protocol):
    """What is used of a Pillow image."""

    @property
    def mode(self) -> str: ...
    def convert(self, mode: str, /) -> Any: ...
    def save(self, file: Any, /, format: str | None = None, **options: Any) -> None: ...


Picture = str | os.PathLike[str] | bytes | bytearray | memoryview | Image

PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16"}


def _as_png(image: Image) -> bytes:
    file = io.BytesIO()
    (image if image.mode in PNG_MODES else image.convert("RGB")).save(file, format="PNG", compress_level=1)
    return file.getvalue()


def file_bytes(value: object, name: str) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Image):
        return _as_png(value)
    if not isinstance(value, str | os.PathLike):
        _checks.wrong_type(value, name, "a path, a file's bytes or a Pillow image")
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        raise InvalidArgumentError(f"{name} is a URL, and Pestle fetches none; pass the picture's bytes")
    try:
        with open(_checks.path(value, name), "rb") as file:
            return file.read()
    except OSError as error:
        raise InvalidArgumentError(f"{name}: {value!s:.200}: {error.strerror}") from None


def files(value: object, name: str) -> list[bytes]:
    return _checks.items(value, name, "a list of pictures", file_bytes)


def _image_part(value: object, name: str) -> dict[str, Any]:
    if not (isinstance(value, str) and value.startswith("data:")):
        value = "data:;base64," + base64.b64encode(file_bytes(value, name)).decode()
    return {"type": "image_url", "image_url": {"url": value}}


def _openai_part(part: object, name: str) -> object:
    if not isinstance(part, Mapping) or part.get("type") != "image":
        return part
    key = next((key for key in ("image", "path", "url") if key in part), "image")
    return _image_part(part.get(key), f"{name}.{key}")


def message(value: object, name: str) -> dict[str, Any]:
    """Rewrites `images` and transformers' `image` parts as OpenAI's parts."""
    fields = _checks.mapping(value, name)
    content = fields.get("content")
    if isinstance(content, list | tuple):
        content = fields["content"] = _checks.items(content, f"{name}.content", "a list", _openai_part)
    images = fields.pop("images", None)
    parts = [] if images is None else _checks.items(images, f"{name}.images", "a list", _image_part)
    if parts and isinstance(content, list):
        fields["content"] = parts + content
    elif parts:
        fields["content"] = parts + ([] if content is None else [{"type": "text", "text": content}])
    return fields
