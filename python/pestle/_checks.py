"""Each check takes an argument and its name, and returns the value in the form that the extension takes."""

import json
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NoReturn, TypeVar

import numpy as np

from pestle._errors import InvalidArgumentError

T = TypeVar("T")
Check = Callable[[object, str], T]

INT32_MAX = 2**31 - 1


def wrong_type(value: object, name: str, expected: str) -> NoReturn:
    raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        wrong_type(value, name, "a str")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{name} has a lone surrogate at index {error.start}") from None
    return value


def path(value: object, name: str) -> bytes:
    if not isinstance(value, str | os.PathLike):
        wrong_type(value, name, "a str or a path")
    try:
        encoded = os.fsencode(value)
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{name} is no file name: {error}") from None
    if not encoded or b"\0" in encoded:
        raise InvalidArgumentError(f"{name} must not be empty or have a NUL character")
    return encoded


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        wrong_type(value, name, "True or False")
    return bool(value)


def real(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        wrong_type(value, name, "a number")
    try:
        return float(value)
    except OverflowError:
        raise InvalidArgumentError(f"{name} is too large") from None


def integer(least: int, most: int = INT32_MAX) -> Check[int]:
    def check(value: object, name: str) -> int:
        if isinstance(value, bool) or not isinstance(value, int | np.integer):
            wrong_type(value, name, "an int")
        if not least <= int(value) <= most:
            raise InvalidArgumentError(f"{name} must be from {least} to {most}, not {value}")
        return int(value)

    return check


token_id = integer(0)


def items(value: object, name: str, expected: str, check: Check[T]) -> list[T]:
    """Strings, bytes, mappings and sets can be iterated too, but that is never what their caller meant."""
    if isinstance(value, str | bytes | bytearray | Mapping | Set) or not isinstance(value, Iterable):
        wrong_type(value, name, expected)
    return [check(item, f"{name}[{index}]") for index, item in enumerate(value)]


def texts(value: object, name: str) -> list[str]:
    return items(value, name, "a list of str", text)


def token_ids(value: object, name: str) -> list[int]:
    return items(value, name, "a list of token ids", token_id)


def mapping(value: object, name: str) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        wrong_type(value, name, "a dict")
    return dict(value)


def as_json(value: object, name: str) -> str:
    def other_mapping(part: object) -> dict[Any, Any]:
        if not isinstance(part, Mapping):
            raise TypeError(f"{name} must hold only what JSON can, not {type(part).__name__}")
        return dict(part)

    try:
        written = json.dumps(value, ensure_ascii=False, allow_nan=False, default=other_mapping)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{name} cannot be written as JSON: {error}") from None
    return text(written, f"the JSON of {name}")


def optional(value: object, name: str, check: Check[T]) -> T | None:
    return None if value is None else check(value, name)


def keywords(given: Mapping[str, object], checks: Mapping[str, Check[object]], call: str) -> dict[str, Any]:
    """Leaves out those that are None."""
    if unknown := [name for name in given if name not in checks]:
        raise TypeError(f"{call}() has no option {unknown[0]!r}; it has {', '.join(checks)}")
    return {name: checks[name](value, name) for name, value in given.items() if value is not None}
