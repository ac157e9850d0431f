import time

import pytest

EXPRESSIONS = {
    "datetime.strptime('3 March 2021', '%d %B %Y').isoformat()": "2021-03-03T00:00:00",
    "datetime(2021, 7, 1, tzinfo=UTC).astimezone(load('zoneinfo').ZoneInfo('Asia/Kolkata')).strftime('%H:%M')": "05:30",
    "'Europe/Paris' in load('zoneinfo').available_timezones()": "True",
    "'é€'.encode('cp1252').hex() + 'あ'.encode('shift_jis').hex() + 'a'.encode('utf-16-le').hex()": "e98082a06100",
    "load('json').loads('{\"a\": [1]}')": "{'a': [1]}",
    "load('re').findall(r'\\w+', 'zürich, 2')": "['zürich', '2']",
    "load('decimal').Decimal('0.1') * 3": "0.3",
    "load('hashlib').sha256(b'').hexdigest()[:8]": "e3b0c442",
    "load('gzip').decompress(load('gzip').compress(b'a'))": "b'a'",
    "load('ipaddress').ip_network('10.0.0.0/30').num_addresses": "4",
    "load('xml.etree.ElementTree').fromstring('<a>b</a>').text": "b",
    "load('sqlite3').connect(':memory:').execute('select 1 + 1').fetchone()": "(2,)",
    "dict(load('os').environ)": "{}",
    "len(str(10**5000))": "5001",
}


def test_the_standard_library_works_when_imported_inside_a_function(project):
    functions = ", ".join(f"lambda: {expression}" for expression in EXPRESSIONS)
    lines = project.run(f"""
        def load(name):
            import importlib
            return importlib.import_module(name)

        def main(env):
            env.from_iter([{functions}]).map(lambda function: str(function())).print()
    """)
    assert lines == list(EXPRESSIONS.values())


def test_print_and_logging_are_seen(project):
    lines = project.run("""
        import logging, sys
        logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")

        def speak(word):
            logging.info("logged %s", word)
            print("complained", file=sys.stderr)
            print("said", word)
            print("unfinished", end="")

        def main(env):
            env.from_iter(["é"]).for_each(speak)
    """)
    assert lines == ["said é", "unfinished"]
    assert "INFO logged é\n" in project.stderr
    assert "complained\n" in project.stderr


def test_nothing_is_frozen_at_build_time(project):
    project.job("""
        import random, time, uuid
        DRAWN, STARTED = random.random(), time.time()

        def main(env):
            draws = env.from_iter([0]).broadcast().map(lambda _: (DRAWN, random.random(), str(uuid.uuid4()), STARTED))
            draws.write(Print.csv())
    """)
    rows = project.run(parallelism=2)
    between = time.time()
    rows += project.run(parallelism=2)
    *draws, started = zip(*(row.split(",") for row in rows), strict=True)
    assert [len(set(column)) for column in draws] == [4, 4, 4]
    assert [float(each) > between for each in started] == [False, False, True, True]


def test_an_exception_shows_the_users_line_and_operator_and_none_of_the_sdk(project):
    project.write("helpers.py", "def invert(n):\n    return 1 / n\n")
    error = project.fail("""
        from helpers import invert

        def main(env):
            numbers = env.from_iter([1, 0]).map(abs).name("before")
            numbers.map(lambda n: invert(n)).name("inverting").map(str).name("after").print()
    """)
    assert "ZeroDivisionError: division by zero (helpers.py:2)" in error
    assert 'File "job.py", line 6' in error
    assert "return 1 / n" in error
    assert "inverting" in error
    assert "_runtime" not in error


FAULTS = {
    "numbers.map(lambda n: next(iter([]))).print()": "StopIteration (job.py:",
    "numbers.map(lambda n: exit(0)).print()": "SystemExit",
    "numbers.process(lambda n, ctx: 'abc').print()": "must yield its results",
    "numbers.event_time(lambda n: 1.5).print()": "a time must be a datetime",
    "numbers.key_by(float).reduce(max).print()": "a float cannot be a key",
    "numbers.map(lambda n: object()).print()": "a object cannot be written",
    "numbers.map(lambda n: open('out.txt', 'w')).print()": "cannot write files",
    "numbers.map(lambda n: open('/data.txt')).print()": "No such file in the job's package",
    "numbers.map(lambda n: __import__('numpy')).print()": "No module named 'numpy'",
    "numbers.map(lambda n: ValueState('v', int).get()).print()": "must be an attribute of its function",
    "numbers.map(str).side_output(SideOutput('late'))": "no side output 'late'",
    "numbers.union(numbers).id('both')": "set id on an operator",
    "numbers.key_by(str).window(Tumbling(1)).aggregate(list)": "a dataclass that extends Aggregate",
    "numbers.key_by(str).window(Tumbling(0.5))": "a duration must be a timedelta",
    "numbers.union(env.new_job('other').from_iter([])).print()": "inputs from different jobs",
}


@pytest.mark.parametrize(("statement", "message"), FAULTS.items())
def test_a_mistake_is_explained(project, statement, message):
    assert message in project.fail(f"def main(env):\n    numbers = env.from_iter([1])\n    {statement}\n")


def test_a_job_over_its_budget_names_the_operator(project):
    source = """
        def main(env):
            kept = []
            env.from_iter(range(10**4)).map(lambda n: kept.append(bytearray(10**6))).name("hoarding").print()
    """
    error = project.fail(source, settings=["taskmanager.memory.managed.size=96m", "taskmanager.numberOfTaskSlots=1"])
    assert "hoarding" in error
    assert "96 MiB" in error


def test_memory_levels_off_over_ten_million_records(project):
    # Over 250 MB leave the first task and enter the second, so a leak either way would exhaust the slot.
    source = """
        class Touching(KeyedProcess):
            def __init__(self):
                self.seen = MapState("seen", int, str)

            def on_record(self, n, ctx):
                if n % 1000 == 0:
                    self.seen[0] = "x" * 10_000
                    cycle = [self.seen[0], *self.seen.items()]
                    cycle.append(cycle)
                    return [1]

        def main(env):
            keyed = env.from_iter(range(10**7)).key_by(lambda n: n & 255)
            ones = keyed.process(Touching()).key_by(lambda n: n)
            ones.window(EndOfInput()).count().map(lambda it: it.value).print()
    """
    settings = ["taskmanager.memory.managed.size=128m", "taskmanager.numberOfTaskSlots=1"]
    assert project.run(source, settings=settings) == ["10000"]
