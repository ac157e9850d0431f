"""Asking an outside service about each record."""

import json as _json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypeVar

from ._codecs import text
from ._codecs.shapes import shape_of
from ._retry import Retry
from ._time import Duration, span

if TYPE_CHECKING:
    from typing_extensions import TypeForm

A = TypeVar("A")
R = TypeVar("R")
Pairs: TypeAlias = Mapping[str, object] | Iterable[tuple[str, object]]


@dataclass(frozen=True)
class Failure:
    """Why a lookup has no answer for a record."""

    kind: Literal["timeout", "unavailable", "refused", "bad-request", "bad-answer"]
    code: str | None
    """The HTTP status or the SQLSTATE, if the service gave one."""
    message: str


class Lookup(Generic[R, A]):
    """What `Stream.lookup` takes: a service that is asked with `R`, and answers with `A`."""

    def __init__(self, service: dict[str, Any], hint: Any, encode: Callable[[R], Any]) -> None:
        self._options: dict[str, Any] = {"service": service}
        self._shape = shape_of(hint, strict=True)
        self._encode = encode

    def _set(self, option: str, value: object) -> Self:
        self._options[option] = value
        return self

    def concurrency(self, calls: int) -> Self:
        """The most calls that each subtask has under way. By default 64 to HTTP and 8 to PostgreSQL."""
        return self._set("concurrency", calls)

    def unordered(self) -> Self:
        """Lets a record whose answer has come overtake others, but never a watermark."""
        return self._set("ordered", False)

    def timeout(self, timeout: Duration) -> Self:
        """For each attempt. By default 10 seconds."""
        return self._set("timeout", span(timeout))

    def retry(self, retry: Retry) -> Self:
        """How often a call is tried before it has failed."""
        return self._set("retry", retry._plan())

    def cache(self, ttl: Duration, *, max_entries: int | None = None) -> Self:
        """Answers equal requests with one call, for `ttl` after its answer came. Each subtask has its own cache."""
        return self._set("cache", {"ttl": span(ttl), "max-entries": max_entries})

    def max_answer_bytes(self, limit: int) -> Self:
        """Takes a longer answer for a failure. By default 1 MiB, and at most 16 MiB."""
        return self._set("max-answer-bytes", limit)


def _text(value: object) -> str:
    if value is None:
        raise TypeError("a segment of a request's path is None. Return None in place of the request to skip the call")
    plain = text.plain(value, True)
    return plain if isinstance(plain, str) else _json.dumps(plain)


def _pairs(pairs: Pairs) -> list[tuple[str, str]]:
    items = pairs.items() if isinstance(pairs, Mapping) else pairs
    return [(name, _text(value)) for name, value in items if value is not None]


class Request:
    """What an HTTP service is asked. Whatever is given is escaped, and stays text.

    Each of `segments` adds one to the path of the service's URL. Parameters and headers that are None are left out.
    By default the method is POST if there is a `json` value or a `body` of text, and otherwise GET.
    """

    def __init__(
        self,
        *segments: object,
        query: Pairs = (),
        headers: Pairs = (),
        json: object = None,
        body: str | None = None,
        method: str | None = None,
    ) -> None:
        named = _pairs(headers)
        if json is not None:
            if body is not None:
                raise TypeError("give a request json or a body, not both")
            body = _json.dumps(text.plain(json, False), separators=(",", ":"))
            if all(name.lower() != "content-type" for name, _ in named):
                named.append(("content-type", "application/json"))
        self._members = {
            "method": method or ("GET" if body is None else "POST"),
            "path": [_text(segment) for segment in segments],
            "query": _pairs(query),
            "headers": named,
            "body": body,
        }


def _members(request: Request) -> dict[str, Any]:
    if not isinstance(request, Request):
        raise TypeError(f"an HTTP lookup's request must be a Request or None, not {type(request).__name__}")
    return request._members


@dataclass(frozen=True)
class Response:
    """A successful response of `Http.raw`."""

    status: int
    headers: dict[str, str]
    """By their names in lower case. Commas join the values of one that is repeated."""
    body: bytes


class Http:
    """An HTTP service at a URL. Requests add to its path and query, and never leave its host and port."""

    @staticmethod
    def json(url: str, type: "TypeForm[A]") -> Lookup[Request, A]:
        """A service whose bodies are the JSON of this type."""
        return Lookup({"http": {"url": url, "format": "json"}}, type, _members)

    @staticmethod
    def raw(url: str) -> Lookup[Request, Response]:
        """A service whose responses the job reads itself."""
        return Lookup({"http": {"url": url, "format": "raw"}}, Response, _members)
