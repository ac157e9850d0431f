"""The options of event_time."""


def test_a_time_too_far_ahead_of_the_clock_does_not_make_other_rows_late(project):
    source = """
        def main(env):
            times = env.from_iter([1, 200_000_000_000_000, 2, 11, 3]).event_time(lambda time: time, {})
            times.key_by(lambda _: 0).window(Tumbling(10)).count().map(lambda window: window.value).print()
    """
    assert project.run(source.format("max_ahead=timedelta(hours=1)")) == ["2", "1", "1"]
    assert project.run(source.format("")) == ["1", "1"]


def test_a_silent_split_stops_holding_the_watermark_back(project):
    stderr = project.fail("""
        @dataclass
        class Split:
            silent: bool
            turns: int = 0

        class Ticks(Source[Split, int]):
            def splits(self):
                return [Split(silent=False), Split(silent=True)]

            def next(self, split):
                split.turns += 1
                assert split.turns < 10_000, "no window has fired"
                return Wait(5) if split.silent or split.turns % 2 else split.turns

        def stop(window):
            raise RuntimeError(f"a window of {window.value} has fired")

        def main(env):
            times = env.source(Ticks()).event_time(lambda time: time, idle_after=timedelta(milliseconds=50))
            times.key_by(lambda _: 0).window(Tumbling(10)).count().for_each(stop)
    """)
    assert "a window of 4 has fired" in stderr


def test_a_split_is_not_read_while_it_is_too_far_ahead_of_another(project):
    source = """
        @dataclass
        class Split:
            slow: bool
            turns: int = -1

        class Times(Source[Split, tuple[bool, int]]):
            def splits(self):
                return [Split(slow=False), Split(slow=True)]

            def next(self, split):
                split.turns += 1
                if split.turns > 200:
                    return END
                if split.slow and split.turns % 10:
                    return Wait(2)
                return split.slow, split.turns

        def main(env):
            rows = env.source(Times()).event_time(lambda row: row[1], max_drift=timedelta(milliseconds=30))
            rows.map(lambda row: f"{row[0]} {row[1]}").print()
    """
    slowest, leads = 0, []
    for line in project.run(source, settings=["execution.batch-size=1"]):
        slow, time = line.split()
        if slow == "True":
            slowest = int(time)
        else:
            leads.append(int(time) - slowest)
    assert len(leads) == 201
    assert max(leads) <= 31
