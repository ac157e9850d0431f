use std::time::Duration;

use tidemill::{
    Env, KeyedContext, KeyedProcess, Millis, Next, SideOutput, Source, Stream, Timer, Timestamp, Tumbling, Watermarks,
};

fn timed(times: Stream<i64>, watermarks: Watermarks) -> Stream<i64> {
    times.event_time(|&time| Timestamp::from_millis(time), watermarks)
}

/// Never ends. One split counts from 0 up to a limit, with a pause after each number, and the other is silent.
struct Ticks(i64);

impl Source for Ticks {
    type Out = i64;
    type Split = Option<i64>;

    fn splits(&self) -> Vec<Option<i64>> {
        vec![Some(-1), None]
    }

    fn next(&mut self, split: &mut Option<i64>) -> Next<i64> {
        *split = split.map(|step| step + 1);
        match *split {
            Some(step) if step % 2 == 0 && step / 2 <= self.0 => Next::Record(step / 2),
            _ => Next::Wait(Millis(2)),
        }
    }
}

struct Alarms {
    set_at: Timestamp,
}

impl KeyedProcess for Alarms {
    type Key = i64;
    type In = i64;
    type Out = String;

    fn on_record(&mut self, _: i64, context: &KeyedContext<i64, String>) {
        self.set_at = context.processing_time();
        for delay in [90, 30, 60, 30] {
            context.set_timer(Timer::Processing(self.set_at + Millis(delay)));
        }
        context.delete_timer(Timer::Processing(self.set_at + Millis(60)));
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<i64, String>) {
        let due = timer == Timer::Processing(timer.time()) && context.processing_time() >= timer.time();
        let delay = timer.time() - self.set_at;
        context.emit(format!("key {} after {} ms, due: {due}", context.key(), delay.0));
        if delay == Millis(90) {
            context.set_timer(Timer::Processing(timer.time() + Millis(1)));
        }
    }
}

pub fn processing_timers(env: &Env) {
    env.source(Ticks(0)).key_by(|&tick| tick).process(|_| Alarms { set_at: Timestamp::MIN }).print();
}

fn count_by_tens(times: Stream<i64>) {
    let late = SideOutput::new("late");
    let counts = times.key_by(|_| ()).window(Tumbling::of(Millis(10))).late_to(late).count();
    counts.map(|window| format!("{} from {}", window.value, window.start.millis())).print();
    counts.side_output(late).map(|time| format!("late {time}")).print();
}

pub fn idle_split(env: &Env) {
    count_by_tens(timed(env.source(Ticks(i64::MAX)), Watermarks::lag(Millis(0)).idle_after(Millis(100))));
}

pub fn max_ahead(env: &Env) {
    let watermarks = Watermarks::lag(Millis(0)).max_ahead(Duration::from_hours(1));
    count_by_tens(timed(env.from_iter([1, 200_000_000_000_000, 2, 11, 3]), watermarks));
}

pub fn large_window(env: &Env) {
    const ROWS: i64 = 50_000;
    let times = timed(env.from_iter((0..2 * ROWS).rev()), Watermarks::lag(Millis(2 * ROWS)));
    let windows = times.key_by(|_| ()).window(Tumbling::of(Millis(ROWS)));
    let whole = windows.process(|(), window, rows, context| {
        context.emit(format!("all in order: {}", rows.eq(window.start.millis()..window.end.millis())));
    });
    let tag = SideOutput::new("first");
    let first = windows.process::<()>(move |(), _, mut rows, context| {
        context.emit_to(tag, format!("first: {:?}", rows.next()));
    });
    whole.union(&first.side_output(tag)).print();
}

pub fn late_join_rows(env: &Env) {
    let (left, right) = (SideOutput::new("left"), SideOutput::new("right"));
    // The pause lets the watermark cross both inputs before the late rows do.
    let times = env.source(Paused(vec![Some(1), Some(2), Some(50), None, Some(3), Some(4)])).parallelism(1);
    let times = timed(times, Watermarks::lag(Millis(0)));
    let side = |rest| times.filter(move |time| time % 2 == rest).parallelism(1).key_by(|_| ());
    let join = side(1).window_join(&side(0), Tumbling::of(Millis(10))).late_to(left, right);
    let pairs = join.map(|odd, even| format!("pair {odd} {even}"));
    let late = |tag, name| pairs.side_output(tag).map(move |time| format!("late {name} {time}"));
    pairs.union(&late(left, "left")).union(&late(right, "right")).print();
}

/// These numbers, with a pause for each `None`.
struct Paused(Vec<Option<i64>>);

impl Source for Paused {
    type Out = i64;
    type Split = usize;

    fn splits(&self) -> Vec<usize> {
        vec![0]
    }

    fn next(&mut self, place: &mut usize) -> Next<i64> {
        *place += 1;
        self.0.get(*place - 1).map_or(Next::End, |number| number.map_or(Next::Wait(Millis(1000)), Next::Record))
    }
}
