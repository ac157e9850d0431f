"""Keys, in the tuple encoding that every SDK shares."""

from collections.abc import Callable
from datetime import date, datetime
from enum import Enum
from itertools import chain
from types import NoneType
from typing import Any
from uuid import UUID

from .._time import EPOCH, to_datetime, to_millis
from .shapes import ANY, Shape, field_names, is_record, label

_CACHED = 1 << 16
_CACHED_BYTES = 64
# Keys of these types are equal only if their bytes are, which `True` and `1` would break.
_CACHEABLE = {str, int, bytes, NoneType}
_EPOCH_DAY = EPOCH.toordinal()


def encode(key: Any, shape: Shape = ANY, nested: bool = False) -> bytes:
    cls = type(key)
    if cls is str:
        return b"\2%b\0" % key.encode().replace(b"\0", b"\0\xff")
    if cls is int:
        size = (key.bit_length() + 7) >> 3
        if size > 8:
            raise ValueError(f"the key {key} does not fit in 64 bits. Use a str")
        if key >= 0:
            return ((0x14 + size) << 8 * size | key).to_bytes(size + 1)  # type: ignore[no-any-return]
        return (((0x15 - size) << 8 * size) + key - 1).to_bytes(size + 1)  # type: ignore[no-any-return]
    if key is None:
        return b"\0\xff" if nested else b"\0"
    if cls is bool:
        return b"\x27" if key else b"\x26"
    if cls is bytes:
        return b"\1%b\0" % key.replace(b"\0", b"\0\xff")
    if shape.kind == "optional":
        shape = shape.members[0]
    if cls is tuple or cls is list:
        return _tuple(key, shape)
    if isinstance(key, datetime):
        plain: Any = to_millis(key)
    elif isinstance(key, date):
        plain = key.toordinal() - _EPOCH_DAY
    elif isinstance(key, Enum):
        plain = label(key)
    elif cls is UUID:
        plain = str(key)
    elif is_record(cls):
        plain = [getattr(key, name) for name in field_names(cls)]
    else:
        raise TypeError(f"a {cls.__name__} cannot be a key: {key!r}. Use a str, an int, or a tuple of them")
    if shape.cls is not cls:
        raise TypeError(
            f"this key holds a {cls.__name__}, which its bytes do not record. "
            "Give its type: annotate the key function's result, or pass `type=` to key_by"
        )
    return encode(plain, shape)


def _tuple(members: Any, shape: Shape) -> bytes:
    shapes = _member_shapes(shape, len(members))
    return b"\5%b\0" % b"".join([encode(member, of, True) for member, of in zip(members, shapes, strict=True)])


def _member_shapes(shape: Shape, count: int) -> list[Shape]:
    shapes = [field.shape for field in shape.fields] or list(shape.members)
    if shape.kind == "list":
        return shapes * count
    return shapes if len(shapes) == count else [ANY] * count


def decode(data: bytes, shape: Shape = ANY) -> Any:
    key = _decode(data, 0)[0]
    return key if type(key) is shape.cls and shape.kind != "tuple" and shape.kind != "list" else _restore(key, shape)


def _decode(data: bytes, at: int) -> tuple[Any, int]:
    tag = data[at]
    at += 1
    if tag in (1, 2):
        end = data.index(0, at)
        while data[end + 1 : end + 2] == b"\xff":
            end = data.index(0, end + 2)
        raw = data[at:end].replace(b"\0\xff", b"\0")
        return raw if tag == 1 else raw.decode(), end + 1
    if tag == 0:
        return None, at + 1
    if tag == 5:
        members = []
        while data[at] or data[at + 1 : at + 2] == b"\xff":
            member, at = _decode(data, at)
            members.append(member)
        return tuple(members), at + 1
    if tag >= 0x26:
        return tag == 0x27, at
    size = abs(tag - 0x14)
    number = int.from_bytes(data[at : at + size])
    return number if tag >= 0x14 else number - (1 << 8 * size) + 1, at + size


def _restore(key: Any, shape: Shape) -> Any:
    if key is None or shape is ANY:
        return key
    match shape.kind:
        case "optional":
            return _restore(key, shape.members[0])
        case "timestamp":
            return to_datetime(key)
        case "date":
            return date.fromordinal(key + _EPOCH_DAY)
        case "enum":
            return shape.labels[key]
        case "list" | "tuple":
            return shape.cls(map(_restore, key, _member_shapes(shape, len(key))))
        case "record":
            pairs = zip(shape.fields, key, strict=True)
            return shape.cls(**{field.name: _restore(member, field.shape) for field, member in pairs if field.init})
        case _:
            return UUID(key) if shape.cls is UUID else key


class _Cache(dict[Any, bytes]):
    def __missing__(self, key: Any) -> bytes:
        data = encode(key)
        if len(data) <= _CACHED_BYTES:
            if len(self) >= _CACHED:
                self.clear()
            self[key] = data
        return data


def encoder(shape: Shape) -> Callable[[list[Any]], list[bytes]]:
    """A function that encodes a batch of keys."""
    cached = _Cache().__getitem__

    def encode_all(keys: list[Any]) -> list[bytes]:
        kinds = {type(key) for key in keys}
        if kinds == {str} and "\0" not in (joined := "".join(keys)) and "\1" not in joined:
            return ("\2" + "\0\1\2".join(keys) + "\0").encode().split(b"\1")
        if kinds == {tuple}:
            kinds = set(map(type, chain.from_iterable(keys)))
        if kinds <= _CACHEABLE:
            return list(map(cached, keys))
        return [encode(key, shape) for key in keys]

    return encode_all


def decoder(shape: Shape) -> Callable[[bytes], Any]:
    """As `decode`, with the commonest keys first."""

    def decode_one(data: bytes) -> Any:
        if data[0] == 2 and plain and 0xFF not in data:
            return data[1:-1].decode()
        return decode(data, shape)

    plain = shape is ANY or shape.cls is str
    return decode_one
