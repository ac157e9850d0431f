"""Kafka, to read or write."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack, cast, overload

from ._codecs.shapes import Shape
from ._connectors import Decimals, Readable, Writable, decimals_plan
from ._message import Message
from ._retry import Retry
from ._time import Duration, Time, span, to_millis

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Topics: TypeAlias = str | Sequence[str] | re.Pattern[str]
Bytes: TypeAlias = bytes


def _offset(at: str | Time) -> Any:
    return at if isinstance(at, str) else {"timestamp": to_millis(at)}


def _subscription(topics: Topics) -> dict[str, Any]:
    if not isinstance(topics, re.Pattern):
        return {"topics": [topics] if isinstance(topics, str) else list(topics)}
    if topics.flags != re.compile(topics.pattern).flags:
        raise ValueError("a pattern for topics takes no flags. Write them inside it, as in (?i)")
    return {"pattern": topics.pattern}


class AvroOptions(TypedDict, total=False):
    subject: str | None
    record_name: str | None
    latest_schema: bool
    decimals: Decimals | None
    retry: Retry | None


def _avro_plan(
    subject: str | None = None,
    record_name: str | None = None,
    latest_schema: bool = False,
    decimals: Decimals | None = None,
    retry: Retry | None = None,
) -> dict[str, Any]:
    schema = {"subject": subject, "record-name": record_name, "latest-schema": latest_schema}
    return {**schema, "decimals": decimals_plan(decimals), "retry": (retry or Retry())._plan()}


class KafkaSource(Readable[T]):
    """Topics to read."""

    def __init__(self, cluster: dict[str, Any], topics: Topics, form: dict[str, Any], hint: Any) -> None:
        self._reading: dict[str, Any] = {"cluster": cluster, **_subscription(topics)}
        Readable.__init__(self, {"kafka": self._reading}, form, hint)

    def messages(self) -> "KafkaSource[Message[T]]":
        """Reads whole messages, with their keys, headers and timestamps, and not only their values."""
        self._reading["messages"] = True
        self._hint = cast(Any, Message)[self._hint]
        return cast("KafkaSource[Message[T]]", self)

    def group(self, name: str) -> Self:
        """The consumer group that is told the offsets at each checkpoint, for tools that show lag."""
        self._reading["group"] = name
        return self

    def start(self, at: Literal["earliest", "latest", "committed"] | Time) -> Self:
        """Where a job without state begins. By default at the earliest offsets."""
        self._reading["start"] = _offset(at)
        return self

    def end(self, before: Literal["latest"] | Time) -> Self:
        """Ends there, as found when the job is submitted. By default it never ends."""
        self._reading["end"] = _offset(before)
        return self

    def discovery_interval(self, interval: Duration) -> Self:
        """How often to look for new partitions and topics. By default every 30 s."""
        self._reading["discovery-interval"] = span(interval)
        return self

    def skip_missing_offsets(self) -> Self:
        """Goes on when messages were deleted before they could be read, where otherwise the job fails."""
        self._reading["skip-missing-offsets"] = True
        return self


class KafkaSink(Writable):
    """A topic to write."""

    def __init__(self, cluster: dict[str, Any], topic: Topics, form: dict[str, Any]) -> None:
        self._writing: dict[str, Any] = {"cluster": cluster, "topic": topic}
        Writable.__init__(self, {"kafka": self._writing}, form)

    def messages(self) -> Self:
        """Takes a `Message` for each record, which can have a key, headers and a timestamp."""
        self._writing["messages"] = True
        return self

    def exactly_once(self, *, transactional_id_prefix: str | None = None) -> Self:
        """Writes each checkpoint's output in transactions once it is complete. By default a restart may repeat some."""
        self._writing |= {"delivery": "exactly-once", "transactional-id-prefix": transactional_id_prefix}
        return self

    def _sink_plan(self, stream: Shape) -> dict[str, Any]:
        if not isinstance(self._writing["topic"], str):
            raise TypeError(f"a sink writes to one topic, not to {self._writing['topic']!r}")
        return super()._sink_plan(stream)

    def _check(self, records: Sequence[Any]) -> None:
        # Bytes reach the host as base64, for which it would take any str.
        if self._writing.get("messages"):
            if not all(isinstance(record, Message) for record in records):
                raise TypeError("this sink takes whole messages. Map each record to a Message")
            _expect_bytes([each.key for each in records if each.key is not None], "a message's key")
            _expect_bytes([value for each in records for _, value in each.headers], "a header's value")
            records = [each.value for each in records if each.value is not None]
        if "bytes" in self._sink["format"]:
            _expect_bytes(records, "a value in the bytes format")


def _expect_bytes(values: Sequence[Any], what: str) -> None:
    for cls in set(map(type, values)) - {bytes, bytearray}:
        raise TypeError(f"{what} must be bytes, not {cls.__name__}. Encode it")


class KafkaTopic(KafkaSource[T], KafkaSink, Generic[T]):
    """Values to read or to write."""

    def __init__(self, cluster: dict[str, Any], topics: Topics, form: dict[str, Any], hint: Any) -> None:
        KafkaSource.__init__(self, cluster, topics, form, hint)
        KafkaSink.__init__(self, cluster, topics, form)

    def messages(self) -> "KafkaTopic[Message[T]]":  # type: ignore[override]
        """Reads or writes whole messages, with their keys, headers and timestamps, and not only their values."""
        KafkaSink.messages(self)
        return cast("KafkaTopic[Message[T]]", KafkaSource.messages(self))


class Kafka:
    """A cluster: its `brokers`, or a `connection` that the job has been granted by name.

    To read, give a topic, several or a compiled pattern, and the values' type. To write, give one topic.
    """

    def __init__(
        self,
        brokers: str | Sequence[str] | None = None,
        *,
        connection: str | None = None,
        properties: Mapping[str, str | int | bool] | None = None,
        schema_registry: str | None = None,
    ) -> None:
        given = (properties or {}).items()
        self._cluster = {
            "brokers": brokers if brokers is None or isinstance(brokers, str) else ",".join(brokers),
            "connection": connection,
            "schema-registry": schema_registry,
            "properties": {name: str(it).lower() if isinstance(it, bool) else str(it) for name, it in given},
        }

    def _connector(self, topics: Topics, form: dict[str, Any], hint: Any) -> Any:
        return (
            KafkaSink(self._cluster, topics, form) if hint is None else KafkaSource(self._cluster, topics, form, hint)
        )

    @overload
    def json(self, topics: Topics, type: "TypeForm[T]") -> KafkaSource[T]: ...
    @overload
    def json(self, topics: str) -> KafkaSink: ...
    def json(self, topics: Topics, type: Any = None) -> Any:
        """Each value is JSON."""
        return self._connector(topics, {"json-lines": {}}, type)

    @overload
    def csv(self, topics: Topics, type: "TypeForm[T]", *, delimiter: str | None = None) -> KafkaSource[T]: ...
    @overload
    def csv(self, topics: str, *, delimiter: str | None = None) -> KafkaSink: ...
    def csv(self, topics: Topics, type: Any = None, *, delimiter: str | None = None) -> Any:
        """Each value is one row of CSV, with the record's fields in order."""
        return self._connector(topics, {"csv": {"delimiter": delimiter}}, type)

    @overload
    def avro(self, topics: Topics, type: "TypeForm[T]", **options: Unpack[AvroOptions]) -> KafkaTopic[T]: ...
    @overload
    def avro(self, topics: Topics, **options: Unpack[AvroOptions]) -> KafkaTopic[Any]: ...
    def avro(self, topics: Topics, type: Any = None, **options: Unpack[AvroOptions]) -> Any:
        """Each value is Avro, in Confluent's wire format. A source resolves the writer's schema against `type`.

        A sink makes a schema from `type`, or the stream's, and registers it under `subject` (by default `TOPIC-value`),
        unless it is to write by that subject's `latest_schema`. `retry` is for requests to the schema registry.
        """
        form = {"avro": _avro_plan(**options)}
        topic = KafkaTopic[Any](self._cluster, topics, form, Any if type is None else type)
        topic._needs_type(type)
        return topic

    def text(self, topics: Topics) -> KafkaTopic[str]:
        """Each value is UTF-8. A record that is not a string is written as JSON."""
        return KafkaTopic(self._cluster, topics, {"text": {}}, str)

    def bytes(self, topics: Topics) -> KafkaTopic[Bytes]:
        """Each value as it is."""
        return KafkaTopic(self._cluster, topics, {"bytes": {}}, Bytes)
