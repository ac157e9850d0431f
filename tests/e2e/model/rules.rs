//! The rules of `tests/conformance/README.md`, one row at a time, with no regard for speed.
//!
//! Times are worked out exactly in 128 bits and then clamped to 64, which is what saturating means.

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub const MIN: i128 = i64::MIN as i128;
pub const MAX: i128 = i64::MAX as i128;

#[derive(Clone)]
pub struct Row {
    pub stream: char,
    pub key: String,
    pub ts: i128,
    pub value: i128,
}

/// The `--name value` pairs that examples/semantics takes.
struct Args<'a>(HashMap<&'a str, &'a str>);

impl Args<'_> {
    fn get(&self, name: &str) -> i128 {
        self.get_or(name, 0)
    }

    fn get_or(&self, name: &str, default: i128) -> i128 {
        self.0.get(name).map_or(default, |value| value.parse().unwrap())
    }
}

/// The sorted output of examples/semantics.
pub fn expected(args: &str, rows: &[Row]) -> Vec<String> {
    let words: Vec<&str> = args.split_whitespace().collect();
    let args = Args(words.chunks(2).map(|pair| (pair[0], pair[1])).collect());
    let (size, offset, lateness) = (args.get("--size"), args.get("--offset"), args.get("--lateness"));
    let slide = args.get_or("--slide", size);
    let events = with_watermarks(rows, args.get("--lag"));

    let mut lines = match args.0["--scenario"] {
        "tumbling" | "sliding" => time_windows(&events, Shape::Aligned { size, slide, offset }, lateness).lines,
        "session" => time_windows(&events, Shape::Session { gap: args.get("--gap") }, lateness).lines,
        "two-stage" => two_stage(&events, size, args.get("--size2")),
        "timeout" => timeout(&events, args.get("--timeout"), args.get("--repeat")),
        "count" => count(rows, size as usize, slide as usize),
        "running" => running(rows),
        "interval-join" => {
            let bounds = args.get("--lower")..=args.get("--upper");
            join(rows, |a, b| bounds.contains(&(b - a)).then_some(a.max(b)))
        }
        "window-join" => {
            join(rows, |a, b| (floor(a, size) == floor(b, size)).then(|| clamp(floor(a, size) + size) - 1))
        }
        "co-process" => as_of(rows),
        other => panic!("there is no scenario {other}"),
    };
    lines.sort();
    lines
}

fn clamp(time: i128) -> i128 {
    time.clamp(MIN, MAX)
}

/// The greatest multiple of `step` that is not above `time`.
fn floor(time: i128, step: i128) -> i128 {
    time - time.rem_euclid(step)
}

enum Event<'a> {
    Row { row: &'a Row, watermark: i128 },
    Rise(i128),
}

fn with_watermarks(rows: &[Row], lag: i128) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    let mut watermark = MIN;
    for row in rows {
        events.push(Event::Row { row, watermark });
        if row.ts - lag - 1 > watermark {
            watermark = row.ts - lag - 1;
            events.push(Event::Rise(watermark));
        }
    }
    events.push(Event::Rise(MAX));
    events
}

#[derive(Clone, Copy)]
enum Shape {
    Aligned { size: i128, slide: i128, offset: i128 },
    Session { gap: i128 },
}

impl Shape {
    fn spans(self, ts: i128) -> Vec<(i128, i128)> {
        match self {
            Self::Aligned { size, slide, offset } => (0..)
                .map(|back| floor(ts - offset, slide) + offset - back * slide)
                .take_while(|start| ts < start + size)
                .map(|start| (clamp(start), clamp(start + size)))
                .collect(),
            Self::Session { gap } => vec![(ts, clamp(ts + gap))],
        }
    }

    fn same_window(self, a: &Window, b: &Window) -> bool {
        match self {
            Self::Aligned { .. } => (a.start, a.end) == (b.start, b.end) && a.key == b.key,
            Self::Session { .. } => a.start <= b.end && b.start <= a.end && a.key == b.key,
        }
    }
}

#[derive(Clone, Copy)]
struct Window<'a> {
    key: &'a str,
    start: i128,
    end: i128,
    count: i128,
    sum: i128,
}

#[derive(Default)]
struct Windowed<'a> {
    firings: Vec<Window<'a>>,
    lines: Vec<String>,
}

fn time_windows<'a>(events: &[Event<'a>], shape: Shape, lateness: i128) -> Windowed<'a> {
    let due = |window: &Window, watermark: i128| window.end - 1 <= watermark;
    let expired = |window: &Window, watermark: i128| clamp(window.end - 1 + lateness) <= watermark;
    let mut out = Windowed::default();
    let mut live: Vec<Window> = Vec::new();
    let mut previous = MIN;
    for event in events {
        match *event {
            Event::Rise(watermark) => {
                out.firings.extend(live.iter().filter(|window| due(window, watermark) && !due(window, previous)));
                live.retain(|window| !expired(window, watermark));
                previous = watermark;
            }
            Event::Row { row, watermark } => {
                let mut added = false;
                for (start, end) in shape.spans(row.ts) {
                    let own = Window { key: &row.key, start, end, count: 1, sum: row.value };
                    let window = live.extract_if(.., |other| shape.same_window(&own, other)).fold(own, merge);
                    if !expired(&window, watermark) {
                        added = true;
                        live.push(window);
                        out.firings.extend(due(&window, watermark).then_some(window));
                    }
                }
                if !added && clamp(row.ts + lateness) <= watermark {
                    out.lines.push(format!("late,{},{},{}", row.key, row.ts, row.value));
                }
            }
        }
    }
    for Window { key, start, end, count, sum } in &out.firings {
        out.lines.push(format!("window,{key},{start},{end},{count},{sum}"));
    }
    out
}

fn merge<'a>(a: Window<'a>, b: Window<'a>) -> Window<'a> {
    Window { start: a.start.min(b.start), end: a.end.max(b.end), count: a.count + b.count, sum: a.sum + b.sum, ..a }
}

fn two_stage(events: &[Event], size: i128, size2: i128) -> Vec<String> {
    let Windowed { firings, mut lines } = time_windows(events, Shape::Aligned { size, slide: size, offset: 0 }, 0);
    let mut totals = BTreeMap::new();
    for firing in firings {
        let (windows, count, sum) = totals.entry((firing.count % 3, floor(firing.end - 1, size2))).or_insert((0, 0, 0));
        *windows += 1;
        *count += firing.count;
        *sum += firing.sum;
    }
    for ((group, start), (windows, count, sum)) in totals {
        lines.push(format!("total,{group},{},{},{windows},{count},{sum}", clamp(start), clamp(start + size2)));
    }
    lines
}

fn timeout(events: &[Event], timeout: i128, repeat: i128) -> Vec<String> {
    #[derive(Default)]
    struct State {
        count: u64,
        deadline: Option<i128>,
        left: i128,
    }
    let mut states: HashMap<&str, State> = HashMap::new();
    let mut timers: BTreeSet<(i128, &str)> = BTreeSet::new();
    let mut lines = Vec::new();
    for event in events {
        match *event {
            Event::Row { row, watermark } => {
                let key = row.key.as_str();
                let state = states.entry(key).or_default();
                state.count += 1;
                let time = clamp(timeout + if row.stream == 'a' { row.ts } else { floor(row.ts, timeout) });
                if row.stream == 'a' {
                    if let Some(deadline) = state.deadline.replace(time) {
                        timers.remove(&(deadline, key));
                    }
                    state.left = repeat;
                }
                timers.insert((time, key));
                if time <= watermark {
                    lines.push(format!("behind,{key},{time},{watermark}"));
                }
            }
            Event::Rise(watermark) => {
                while let Some((time, key)) = timers.first().copied().filter(|(time, _)| *time <= watermark) {
                    timers.remove(&(time, key));
                    let state = states.get_mut(key).unwrap();
                    if state.deadline != Some(time) {
                        lines.push(format!("tick,{key},{time},{}", state.count));
                        continue;
                    }
                    lines.push(format!("timeout,{key},{time},{}", state.count));
                    state.deadline = (state.left > 0).then(|| clamp(time + timeout));
                    state.left -= 1;
                    timers.extend(state.deadline.map(|deadline| (deadline, key)));
                }
            }
        }
    }
    lines
}

/// Calls `line` after each row with all the rows of its key so far.
fn after_each_row(rows: &[Row], line: impl Fn(&Row, &[&Row]) -> Option<String>) -> Vec<String> {
    let mut seen: HashMap<&str, Vec<&Row>> = HashMap::new();
    let lines = rows.iter().filter_map(|row| {
        let so_far = seen.entry(&row.key).or_default();
        so_far.push(row);
        line(row, so_far)
    });
    lines.collect()
}

fn sum(rows: &[&Row]) -> i128 {
    rows.iter().map(|row| row.value).sum()
}

fn count(rows: &[Row], size: usize, slide: usize) -> Vec<String> {
    after_each_row(rows, |row, so_far| {
        let last = &so_far[so_far.len().saturating_sub(size)..];
        (so_far.len() % slide == 0)
            .then(|| format!("count,{},{},{},{},{}", row.key, last[0].ts, row.ts, last.len(), sum(last)))
    })
}

fn running(rows: &[Row]) -> Vec<String> {
    after_each_row(rows, |row, so_far| Some(format!("running,{},{},{},{}", row.key, row.ts, so_far.len(), sum(so_far))))
}

fn a_rows(rows: &[Row]) -> impl Iterator<Item = &Row> {
    rows.iter().filter(|row| row.stream == 'a')
}

fn b_rows_of<'a>(rows: &'a [Row], key: &str) -> impl Iterator<Item = &'a Row> {
    rows.iter().filter(move |row| row.stream == 'b' && row.key == key)
}

/// `joined_at` gives the timestamp of a pair of times that joins.
fn join(rows: &[Row], joined_at: impl Fn(i128, i128) -> Option<i128>) -> Vec<String> {
    let pairs = a_rows(rows).flat_map(|a| b_rows_of(rows, &a.key).map(move |b| (a, b)));
    let lines = pairs.filter_map(|(a, b)| {
        joined_at(a.ts, b.ts).map(|time| format!("join,{},{},{},{},{},{time}", a.key, a.ts, a.value, b.ts, b.value))
    });
    lines.collect()
}

fn as_of(rows: &[Row]) -> Vec<String> {
    let lines = a_rows(rows).map(|a| {
        // Of equal maxima, `max_by_key` returns the last.
        let latest = b_rows_of(rows, &a.key).filter(|b| b.ts <= a.ts).max_by_key(|b| b.ts);
        let found = latest.map_or(",".to_owned(), |b| format!("{},{}", b.ts, b.value));
        format!("asof,{},{},{},{found}", a.key, a.ts, a.value)
    });
    lines.collect()
}
