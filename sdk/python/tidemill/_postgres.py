"""PostgreSQL, for lookups and as a sink."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ._codecs import text
from ._connectors import Writable
from ._lookup import Lookup
from ._retry import Retry
from ._time import Duration, span

if TYPE_CHECKING:
    from typing_extensions import TypeForm

A = TypeVar("A")


class Upsert(Writable):
    """A table to write."""

    def __init__(self, options: dict[str, Any], hint: Any) -> None:
        self._upsert = options
        super().__init__({"postgres": options}, {"json-lines": {}})
        self._needs_type(hint)

    def _set(self, option: str, value: object) -> Self:
        self._upsert[option] = value
        return self

    def batch_rows(self, rows: int) -> Self:
        """The most rows in one transaction. By default 1,000."""
        return self._set("batch-rows", rows)

    def timeout(self, timeout: Duration) -> Self:
        """For each attempt at a transaction. By default 30 seconds."""
        return self._set("timeout", span(timeout))

    def retry(self, retry: Retry) -> Self:
        """How often a transaction is tried before the job fails."""
        return self._set("retry", retry._plan())

    def skip_bad_records(self) -> Self:
        """Counts records that the table does not take and goes on, where otherwise the job fails."""
        return self._set("on-bad-record", "skip")


def _parameters(values: tuple[Any, ...]) -> list[Any]:
    if not isinstance(values, tuple | list):
        raise TypeError(f"a query's request must be a tuple of parameters or None, not {type(values).__name__}")
    return [text.plain(value, True) for value in values]


class Postgres:
    """A database at `postgresql://USER:PASSWORD@HOST:PORT/NAME`, or a `connection` that the job is granted."""

    def __init__(self, url: str | None = None, *, connection: str | None = None) -> None:
        if (url is None) == (connection is None):
            raise TypeError("give Postgres either a URL or the name of a connection")
        self._database = {"url": url} if connection is None else {"connection": connection}

    def query(self, sql: str, type: "TypeForm[A]") -> Lookup[tuple[Any, ...], A]:
        """A query for `Stream.lookup`, whose request is a tuple of values for `$1`, `$2` and so on.

        A dataclass takes the columns of the only row by name. A list takes all rows.
        """
        return Lookup({"postgres": {"database": self._database, "query": sql}}, type, _parameters)

    def upsert(self, table: str, *, key: str | Sequence[str], schema: str | None = None, type: Any = None) -> Upsert:
        """A sink that inserts each record as a row, or updates the row with the same values in the `key` columns.

        Give `type` unless that of the stream's records is known.
        """
        columns = [key] if isinstance(key, str) else list(key)
        return Upsert({"database": self._database, "schema": schema, "table": table, "key": columns}, type)
