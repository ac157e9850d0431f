"""examples/python/departures in PyFlink's DataStream API.

Arguments: PARALLELISM INPUT OUTPUT LAG_MINUTES MODE, where MODE is `thread` or `process`.
"""

# PyFlink is installed only in the benchmark's own environment, so its types are unknown here.
# mypy: disable-error-code="import-not-found,import-untyped,misc"

import sys
from collections.abc import Iterator
from datetime import UTC, datetime

from pyflink.common import Configuration, Duration, Encoder, Time, Types, WatermarkStrategy
from pyflink.common.watermark_strategy import TimestampAssigner
from pyflink.datastream import AggregateFunction, OutputTag, StreamExecutionEnvironment
from pyflink.datastream.connectors.file_system import BucketAssigner, FileSink, FileSource, StreamFormat
from pyflink.datastream.window import TumblingEventTimeWindows

HOUR = 3_600_000

Flight = tuple[str, int, str]
"""Origin, scheduled time, and delay: empty if cancelled."""

Delays = tuple[str, int, int, int, int, int | None]
"""Origin, a time in the hour, flights, cancelled, total delay, greatest delay."""


def parse(line: str) -> Iterator[Flight]:
    scheduled, _, _, origin, _, delay, _ = line.split(",")
    if scheduled != "scheduled":
        yield origin, int(datetime.fromisoformat(scheduled).timestamp()) * 1000, delay


def iso(time: int) -> str:
    return datetime.fromtimestamp(time // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def late_line(flight: Flight) -> str:
    origin, scheduled, delay = flight
    return f"{origin},{iso(scheduled)},{delay}"


class Scheduled(TimestampAssigner):
    def extract_timestamp(self, value: Flight, record_timestamp: int) -> int:
        return value[1]


class SumDelays(AggregateFunction):
    def create_accumulator(self) -> Delays:
        return "", 0, 0, 0, 0, None

    def add(self, value: Flight, accumulator: Delays) -> Delays:
        origin, scheduled, minutes = value
        _, _, flights, cancelled, total, worst = accumulator
        if not minutes:
            return origin, scheduled, flights + 1, cancelled + 1, total, worst
        delay = int(minutes)
        worst = delay if worst is None or delay > worst else worst
        return origin, scheduled, flights + 1, cancelled, total + delay, worst

    def get_result(self, accumulator: Delays) -> str:
        origin, time, flights, cancelled, total, worst = accumulator
        return f"{origin},{iso(time - time % HOUR)},{flights},{cancelled},{total},{'' if worst is None else worst}"

    def merge(self, acc_a: Delays, acc_b: Delays) -> Delays:
        raise NotImplementedError("tumbling windows never merge")


def sink(folder: str) -> FileSink:
    rows = FileSink.for_row_format(folder, Encoder.simple_string_encoder())
    return rows.with_bucket_assigner(BucketAssigner.base_path_bucket_assigner()).build()


def main(parallelism: str, source: str, output: str, lag_minutes: str, mode: str) -> None:
    config = Configuration()
    for key, value in {
        "parallelism.default": parallelism,
        "pipeline.object-reuse": "true",
        "state.backend.type": "hashmap",
        "taskmanager.memory.segment-size": "256kb",
        "taskmanager.memory.network.min": "128mb",
        "taskmanager.memory.network.max": "128mb",
        "python.executable": sys.executable,
        "python.execution-mode": mode,
        # These three matter only in process mode.
        "python.fn-execution.bundle.size": "100000",
        "python.fn-execution.bundle.time": "1000",
        "python.state.cache-size": "100000",
    }.items():
        config.set_string(key, value)
    env = StreamExecutionEnvironment.get_execution_environment(config)

    late = OutputTag("late")
    files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), source).build()
    watermarks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_minutes(int(lag_minutes)))
    hourly = (
        env.from_source(files, WatermarkStrategy.no_watermarks(), "lines")
        # Left untyped, records are pickled, which is faster than converting them to Flink's tuples.
        .flat_map(parse)
        .assign_timestamps_and_watermarks(watermarks.with_timestamp_assigner(Scheduled()))
        .key_by(lambda row: row[0], Types.STRING())
        .window(TumblingEventTimeWindows.of(Time.milliseconds(HOUR)))
        .side_output_late_data(late)
        .aggregate(SumDelays(), accumulator_type=Types.PICKLED_BYTE_ARRAY(), output_type=Types.STRING())
    )
    hourly.sink_to(sink(f"{output}/hourly"))
    hourly.get_side_output(late).map(late_line, Types.STRING()).sink_to(sink(f"{output}/late"))
    print("net-runtime-ms", env.execute().get_net_runtime())


if __name__ == "__main__":
    main(*sys.argv[1:])
