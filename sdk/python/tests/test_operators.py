"""What examples/python/semantics does not reach."""

import gzip
import json

import pytest


def test_functions_without_keys(project):
    lines = project.run("""
        odd = SideOutput[int]("odd")

        def split(n, ctx):
            if n % 2:
                ctx.emit_to(odd, n)
                ctx.emit_to(SideOutput("unread"), n)
            else:
                yield f"even {n} {ctx.timestamp} {ctx.subtask}/{ctx.parallelism}"

        def main(env):
            numbers = env.from_iter(range(5)).filter(lambda n: n).filter_map(lambda n: None if n == 4 else n - 1)
            evens = numbers.process(split)
            doubled = evens.side_output(odd).flat_map(lambda n: [n, n * 10])
            evens.connect(doubled).map(str.upper, lambda n: f"odd {n}").print()
            numbers.for_each(lambda n: print("saw", n))
    """)
    assert sorted(lines) == ["EVEN 0 NONE 0/1", "EVEN 2 NONE 0/1", "odd 1", "odd 10", "saw 0", "saw 1", "saw 2"]


def test_a_record_is_as_it_was_when_emitted_whatever_is_done_to_it_later(project):
    lines = project.run("""
        def extend(seen, more):
            seen += more
            return seen

        def spoil(seen):
            seen.append(0)
            return ("spoilt", seen)

        def main(env):
            so_far = env.from_iter([[1], [2]]).key_by(lambda _: None).reduce(extend)
            so_far.map(spoil).print()
            so_far.map(lambda seen: ("kept", seen)).print()
    """)
    assert sorted(lines) == ['["kept",[1,2]]', '["kept",[1]]', '["spoilt",[1,0]]', '["spoilt",[1,2,0]]']


def test_partitionings_and_settings_reach_the_engine(project):
    lines = project.run("""
        def main(env):
            env.name("spread").parallelism(2).max_parallelism(8)
            numbers = env.from_iter(range(4))
            for name in "broadcast", "global_", "rebalance", "rescale":
                spread = getattr(numbers, name)().process(lambda n, ctx, name=name: [f"{name} {ctx.subtask}"])
                spread.name(name).start_new_chain().forward().print().disable_chaining()
    """)
    assert [lines.count(f"{name} {at}") for name in ("broadcast", "global_") for at in (0, 1)] == [4, 4, 4, 0]
    assert len(lines) == 20
    assert "global_" in project.tidemill("plan", ".").stdout


def test_a_package_can_hold_several_jobs(project):
    lines = project.run("""
        def main(env):
            env.new_job("first").from_iter(["one"]).print()
            env.new_job("second").disable_chaining().from_iter(["two"]).map(str.upper).print()
    """)
    assert sorted(lines) == ["TWO", "one"]


def test_a_source_and_a_sink_written_in_the_job(project):
    source = """
        @dataclass
        class Range:
            at: int
            end: int
            waited: bool = False

        class Numbers(Source):
            def splits(self):
                return [Range(0, 1500), Range(1500, 3000), Range(3000, 3001)]

            def next(self, split):
                if not split.waited:
                    split.waited = True
                    return Wait(timedelta(milliseconds=5))
                split.at += 1
                return split.at if split.at <= split.end else END

        class Adding(Function):
            held = OperatorState("held", int)

            def on_record(self, n, ctx):
                self.held.append(n)

            def on_end(self, ctx):
                yield sum(self.held)

            def on_checkpoint(self, checkpoint, ctx):
                print("checkpoint")

            def on_commit(self, checkpoint):
                print("commit")

        def main(env):
            env.source(Numbers()).apply(Adding()).parallelism(1).print()
    """
    lines = project.run(source, parallelism=2)
    assert sorted(lines) == [str(3001 * 3002 // 2), "checkpoint", "commit"]


def test_list_and_map_states_are_read_in_order_across_pages(project):
    lines = project.run("""
        class Keeping(KeyedProcess):
            def __init__(self):
                self.all = ListState("all", int)
                self.by_day = MapState("by-day", date, tuple[int, set[int]])

            def on_record(self, n, ctx):
                self.all.append(n)
                self.by_day[date.fromordinal(n)] = (n, {n})
                ctx.set_timer(0)

            def on_timer(self, timer, ctx):
                day = date.fromordinal
                yield list(self.all) == list(range(3000, 0, -1)) and list(self.by_day) == [*map(day, range(1, 3001))]
                del self.by_day[day(6)]
                yield [n for _, (n, _) in self.by_day.items(day(5), day(9))]
                yield sum(n for _, (n, _) in self.by_day.items(day(7), reverse=True))
                yield repr((self.by_day[day(5)], day(6) in self.by_day, self.by_day.get(day(6), 0), bool(self.all)))
                self.all.clear()
                self.by_day.clear()
                yield bool(self.all or self.by_day)

        def main(env):
            env.from_iter(range(3000, 0, -1)).event_time(lambda n: 0).key_by(lambda n: 1).process(Keeping()).print()
    """)
    assert lines == ["true", "[5,7,8]", str(sum(range(7, 3001))), "((5, {5}), False, 0, True)", "false"]


def test_state_expires_in_event_time(project):
    lines = project.run("""
        class Remembering(KeyedProcess):
            def __init__(self):
                ttl = Ttl.event_time(100)
                self.last, self.all = ValueState("last", int, ttl=ttl), ListState("all", int, ttl=ttl)
                self.seen = MapState("seen", int, bool, ttl=ttl)

            def on_record(self, row, ctx):
                if ctx.key == "a":
                    yield self.last.take(), list(self.all), list(self.seen)
                    self.last.set(row[1])
                    self.all.append(row[1])
                    self.seen[row[1]] = True

        def main(env):
            rows = env.from_iter([("a", 0), ("a", 50), ("b", 101), ("a", 101), ("b", 500), ("a", 500)])
            rows.event_time(lambda row: row[1]).key_by(lambda row: row[0]).process(Remembering()).print()
    """)
    assert lines == ["[null,[],[]]", "[0,[0],[0]]", "[50,[50],[50]]", "[null,[],[]]"]


def test_processing_time_timers_fire_while_a_source_waits(project):
    lines = project.run("""
        class Slow(Source):
            def splits(self):
                return [[]]

            def next(self, calls):
                calls.append(None)
                return ["a", Wait(1500), END][len(calls) - 1]

        class Ringing(KeyedProcess):
            def on_record(self, record, ctx):
                for delay in 10, 20, 30:
                    ctx.set_timer(to_datetime(ctx.processing_time + delay), processing=True)
                ctx.delete_timer(ctx.processing_time + 20, processing=True)
                self.start = ctx.processing_time

            def on_timer(self, timer, ctx):
                yield ctx.key, timer.time - self.start, timer.processing

        def main(env):
            env.source(Slow()).key_by(str).process(Ringing()).print()
    """)
    assert lines == ['["a",10,true]', '["a",30,true]']


@pytest.mark.parametrize("wait", ["wait_until_end", "wait_until_ready"])
def test_keyed_records_wait_for_broadcast_rules(project, wait):
    source = f"""
        class Pricing(BroadcastProcess):
            def __init__(self):
                self.prices = BroadcastState("prices", str, int)

            def on_record(self, item, ctx):
                yield item, self.prices.get(item)

            def on_broadcast(self, price, ctx):
                self.prices[price[0]] = price[1]
                if len(self.prices) == 3:
                    ctx.ready()

        def main(env):
            prices = env.from_iter([("a", 1), ("b", 2), ("c", 3)])
            env.from_iter("abc").key_by(str).connect_broadcast(prices).{wait}().process(Pricing()).print()
    """
    assert sorted(project.run(source, parallelism=2)) == ['["a",1]', '["b",2]', '["c",3]']


def test_window_reduce_and_count_with_keys_of_the_users_types(project):
    source = """
        from decimal import Decimal
        from enum import Enum

        Side = Enum("Side", "BUY SELL")

        @dataclass
        class Trade:
            day: date
            side: Side
            amount: Decimal

        def add(total, trade):
            total.amount += trade.amount
            return total

        def main(env):
            trades = env.from_iter([Trade(date(2020, 1, 1), Side.BUY, Decimal("0.1")) for _ in range(3)])
            keyed = trades.event_time(lambda trade: 5).key_by(lambda trade: (trade.day, trade.side))
            keyed.window(EndOfInput()).count().map(lambda it: repr((it.key, it.value))).print()
            keyed.window(Sliding(20, 10)).reduce(add).map(lambda it: f"{it.start} {it.value.amount}").print()
            keyed.window(Tumbling(9)).reduce(add, any_order=True).map(lambda it: f"any {it.value.amount}").print()
    """
    lines = sorted(project.run(source, parallelism=2))
    assert lines == ["((datetime.date(2020, 1, 1), <Side.BUY: 1>), 3)", "-10 0.3", "0 0.3", "any 0.3"]


def test_a_windows_rows_keep_their_types_across_pages(project):
    lines = project.run("""
        def row(n):
            return n, {n}, b"\\xff", 2**70, to_datetime(n)

        def main(env):
            keyed = env.from_iter(range(5000, 0, -1)).map(row).event_time(lambda row: row[4], lag=9999).key_by(len)
            windows = keyed.window(Tumbling(timedelta(hours=1)))
            windows.process(lambda key, window, rows, ctx: [list(rows) == [*map(row, range(1, 5001))]]).print()
            windows.process(lambda key, window, rows, ctx: [(key, window.end_time, next(rows)[0])]).print()
    """)
    assert sorted(lines) == ['[5,"1970-01-01T01:00:00Z",1]', "true"]


def test_a_window_function_has_side_outputs_beside_its_late_rows(project):
    lines = project.run("""
        late, sizes = SideOutput("late"), SideOutput("sizes")

        def main(env):
            windows = env.from_iter([1, 2, 50, 3]).event_time(int).key_by(bool).window(Tumbling(10)).late_to(late)
            fired = windows.process(lambda key, window, rows, ctx: ctx.emit_to(sizes, (ctx.timestamp, len([*rows]))))
            fired.side_output(sizes).union(fired.side_output(late)).print()
    """)
    assert sorted(lines) == ["3", "[59,1]", "[9,2]"]


def test_a_joins_late_rows_go_to_their_side_outputs(project):
    lines = project.run("""
        def main(env):
            rows = env.from_iter([("a", 1), ("b", 2), ("a", 100), ("a", 3), ("b", 4)]).event_time(lambda row: row[1])
            keyed = rows.key_by(lambda row: 0)
            left, right = SideOutput("left"), SideOutput("right")
            pairs = keyed.window_join(keyed, Tumbling(10)).late_to(left, right).map(lambda a, b: None)
            pairs.side_output(left).map(lambda row: f"left {row}").print()
            pairs.side_output(right).map(lambda row: f"right {row}").print()
    """)
    # A row is late only once both inputs have passed it, so the later input's rows are sure to be.
    assert {"left ('a', 3)", "left ('b', 4)"} <= set(lines) or {"right ('a', 3)", "right ('b', 4)"} <= set(lines)


RICH = """
    from decimal import Decimal
    from enum import Enum
    from uuid import UUID

    class Kind(Enum):
        A = "a"

    class Line(NamedTuple):
        sku: str
        price: Decimal = Decimal(1)

    @dataclass(kw_only=True)
    class Order:
        id: Annotated[int, Alias("number")]
        at: datetime
        lines: list[Line]
        kind: Kind | None
        gift: Line | None = None
        sizes: dict[str, tuple[float, bool]] = field(default_factory=dict)
        token: UUID | None = None
        raw: bytes = b""
        on: date = date.min
        extra: Any = None

        def __post_init__(self):
            if self.id < 0:
                raise ValueError("the id is negative")
"""
ORDERS = [
    {"number": 1, "at": "2020-01-01T01:00:00.000001+01:00", "lines": [{"sku": "é"}], "kind": None},
    {"id": -2, "at": "2020-01-01T00:00:00Z", "lines": [{"sku": "x"}], "kind": "a"},
    {"id": 3, "at": "2020-01-01T00:00:00Z", "lines": [], "kind": "a", "token": "nonsense"},
    {"id": "four"},
    {
        "id": 5,
        "at": "9999-01-01T00:00:00Z",
        "lines": [{"sku": "a", "price": "1.10"}, {"sku": "b", "price": "2"}],
        "kind": "a",
        "gift": {"sku": "g", "price": "0"},
        "sizes": {"s": [1.5, True]},
        "token": "00000000-0000-0000-0000-000000000007",
        "raw": "AP8=",
        "on": "2020-02-29",
        "extra": {"$py": [1]},
    },
]


def test_nested_records_are_read_and_bad_ones_go_to_dead_letters(project):
    project.write("orders.jsonl", "\n".join(map(json.dumps, ORDERS)))
    main = """
    def main(env):
        bad = SideOutput[BadRecord]("bad")
        orders = env.read(Files.json_lines("orders.jsonl", Order).dead_letters_to(bad))
        orders.rebalance().write(Files.json_lines("out", gzip=True))
        orders.side_output(bad).map(lambda bad: f"{bad.line} {bad.field} {bad.error}").print()
    """
    bad = sorted(project.run(RICH + main))
    assert bad[0] == "2 None the id is negative"
    assert [line.split()[:2] for line in bad[1:]] == [["3", "token"], ["4", "id"]]
    (part,) = (project.folder / "out").glob("part-*")
    first, last = map(json.loads, gzip.decompress(part.read_bytes()).splitlines())
    assert last == ORDERS[4]
    assert first["id"] == 1
    assert (first["at"], first["lines"]) == ("2020-01-01T00:00:00.000001Z", [{"sku": "é", "price": "1"}])


def test_a_record_that_its_type_refuses_fails_the_job_with_its_line_or_is_skipped(project):
    project.write("orders.jsonl", "\n".join(map(json.dumps, ORDERS[:2])))
    main = """
    def main(env):
        env.read(Files.json_lines("orders.jsonl", Order)%s).map(lambda order: order.id).print()
    """
    error = project.fail(RICH + main % "")
    assert "orders.jsonl" in error
    assert "the id is negative" in error
    assert project.run(RICH + main % ".skip_bad_records()") == ["1"]


def test_csv_and_text_options(project):
    project.write("in.csv", "1;a\n2;b,c\n")
    lines = project.run("""
        @dataclass
        class Row:
            n: int
            text: str

        def main(env):
            env.read(Files.csv("in.csv", Row, delimiter=";", header=False)).write(Print.csv(header=True))
            env.read(Files.text("in.csv")).map(len).write(Print.json_lines())
            env.read(Stdin.text()).print()
    """)
    assert sorted(lines) == ["1,a", '2,"b,c"', "3", "5", "n,text"]


def test_arguments_come_from_a_dataclass(project):
    project.job('''
        @dataclass
        class Args:
            """Echoes its arguments."""
            first_day: date
            tag: list[str] = field(default_factory=list, metadata={"help": "100% optional"})
            mode: Literal["a", "b"] = "a"
            size: int | None = None
            loud: bool = False

        def main(env: Env, args: Args):
            env.from_iter([args]).print()
    ''')
    lines = project.run(None, "--first-day", "2020-01-02", "--tag", "x", "--tag=y", "--size", "-3", "--loud")
    assert lines == ['{"first_day":"2020-01-02","tag":["x","y"],"mode":"a","size":-3,"loud":true}']
    usage = "\n".join(project.run(None, "--help"))
    assert "Echoes its arguments." in usage
    assert "100% optional" in usage
    assert "'c' is not one of a, b" in project.fail(None, "--first-day", "2020-01-02", "--mode", "c")
