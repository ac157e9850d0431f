"""Write Tidemill jobs in Python. A job is a module with a function `main(env, args)`."""

from ._codecs.shapes import Alias
from ._connectors import BadRecord, Files, Print, Readable, Stdin, Writable
from ._env import END, End, Env, Source, Wait
from ._functions import (
    BroadcastContext,
    BroadcastProcess,
    Context,
    Function,
    KeyedContext,
    KeyedCoProcess,
    KeyedProcess,
    SideOutput,
    Timer,
)
from ._kafka import Kafka
from ._keyed import BroadcastConnected, Joined, KeyedConnected, KeyedStream, WindowedStream
from ._lookup import Failure, Http, Lookup, Request, Response
from ._message import Message
from ._metrics import Counter, Gauge, Histogram
from ._postgres import Postgres
from ._retry import Retry
from ._state import BroadcastState, ListState, MapState, OperatorState, Ttl, ValueState
from ._stream import Connected, Sink, Stream
from ._time import Duration, Time, to_datetime, to_millis
from ._windows import Aggregate, Assigner, Count, EndOfInput, Session, Sliding, Tumbling, Window, Windowed

__version__ = "0.1.0"

__all__ = [
    "END",
    "Aggregate",
    "Alias",
    "Assigner",
    "BadRecord",
    "BroadcastConnected",
    "BroadcastContext",
    "BroadcastProcess",
    "BroadcastState",
    "Connected",
    "Context",
    "Count",
    "Counter",
    "Duration",
    "End",
    "EndOfInput",
    "Env",
    "Failure",
    "Files",
    "Function",
    "Gauge",
    "Histogram",
    "Http",
    "Joined",
    "Kafka",
    "KeyedCoProcess",
    "KeyedConnected",
    "KeyedContext",
    "KeyedProcess",
    "KeyedStream",
    "ListState",
    "Lookup",
    "MapState",
    "Message",
    "OperatorState",
    "Postgres",
    "Print",
    "Readable",
    "Request",
    "Response",
    "Retry",
    "Session",
    "SideOutput",
    "Sink",
    "Sliding",
    "Source",
    "Stdin",
    "Stream",
    "Time",
    "Timer",
    "Ttl",
    "Tumbling",
    "ValueState",
    "Wait",
    "Window",
    "Windowed",
    "WindowedStream",
    "Writable",
    "to_datetime",
    "to_millis",
]
