//! Random cases, crowded with ties, boundaries and late rows.

use fastrand::Rng;

use super::rules::{MAX, MIN, Row};

/// Keys that a careless SDK would confuse with each other, or with something of its own.
const AWKWARD_KEYS: [&str; 12] = [
    "k",
    "K",
    "é",
    "e\u{301}",
    "東京",
    "🌊",
    "\u{ffff}",
    "1",
    "01",
    "null",
    "__proto__",
    "a key too long to be kept inline",
];

/// Where the rows' times lie: around zero, today, where doubles stop being exact, and at the ends of the range.
const ORIGINS: [i128; 10] =
    [0, 0, -150, -1_000_000, 1_700_000_000_000, (1 << 53) - 40, -(1 << 53) - 40, 1 << 62, MIN, MAX];

pub struct Case {
    pub parallelism: usize,
    pub batch_size: usize,
    pub args: String,
    pub rows: Vec<Row>,
}

/// Any five seeds in a row cover every batch size and include one large case.
pub fn case(scenario: &str, seed: u64) -> Case {
    let rng = &mut Rng::with_seed(scenario.bytes().fold(seed, |seed, byte| seed.wrapping_mul(257) ^ u64::from(byte)));
    let large = (seed + seed / 5) % 5 == 4;
    let two_inputs = matches!(scenario, "interval-join" | "window-join" | "co-process");
    // Durations of this order put a few rows of a key in a window, or thousands of timers in a large case.
    let scale = if large { pick(rng, [40, 3000]) } else { pick(rng, [3, 12, 60]) };
    let rows = rows(rng, large, scale, two_inputs);

    // Two inputs give one answer only if no row is behind the watermark.
    let least_lag = if two_inputs { disorder(&rows) } else { 0 };
    let lag = least_lag + pick(rng, [0, 0, 1, scale / 2, scale * 2, 1 << 40]);
    let args = format!("--scenario {scenario} --lag {lag} {}", parameters(rng, scenario, scale));
    Case { parallelism: rng.usize(1..=4), batch_size: [1, 2, 7, 64, 1024][seed as usize % 5], args, rows }
}

fn parameters(rng: &mut Rng, scenario: &str, scale: i128) -> String {
    let size = rng.i128(1..=scale);
    let other = rng.i128(size / 8 + 1..=size * 2);
    let some = rng.i128(1..=scale * 2);
    let lateness = pick(rng, [0, 0, 0, 1, some, some, MAX]);
    let form = pick(rng, ["", "--windows rows", "--windows any-order"]);
    match scenario {
        "tumbling" => format!("--size {size} --offset {} --lateness {lateness} {form}", rng.i128(1 - size..size)),
        "sliding" => {
            let offset = rng.i128(1 - other..other);
            format!("--size {size} --slide {other} --offset {offset} --lateness {lateness} {form}")
        }
        "session" => format!("--gap {size} --lateness {lateness} {form}"),
        "two-stage" => format!("--size {size} --size2 {some} {form}"),
        "count" if rng.bool() => format!("--size {} {form}", rng.u8(1..8)),
        "count" => format!("--size {} --slide {} {form}", rng.u8(1..8), rng.u8(1..8)),
        "timeout" => format!("--timeout {size} --repeat {}", rng.u8(0..4)),
        "interval-join" => {
            let lower = rng.i128(-scale..=scale / 2);
            format!("--lower {lower} --upper {}", lower + size - 1)
        }
        "window-join" => format!("--size {size}"),
        _ => String::new(),
    }
}

fn rows(rng: &mut Rng, large: bool, scale: i128, two_inputs: bool) -> Vec<Row> {
    let (count, keys) = if large { (5000, pick(rng, [200, 3000])) } else { (rng.usize(0..200), rng.usize(1..=12)) };
    let (step, jitter) = (if large { 1 } else { pick(rng, [1, 2, 5]) }, pick(rng, [0, scale / 2, scale * 3]));
    // As large as values can be with no sum overflowing.
    let magnitude = pick(rng, [100, MAX / (count as i128 + 1)]);

    let mut now = 0;
    let mut rows: Vec<Row> = (0..count)
        .map(|_| {
            // A rare leap makes everything that is pending due at once.
            now += if rng.usize(0..count) == 0 { scale * 5 } else { rng.i128(0..=step) };
            let key = rng.usize(0..keys);
            Row {
                stream: pick(rng, ['a', 'a', 'b']),
                key: AWKWARD_KEYS.get(key).map_or_else(|| format!("key-{key}"), |key| key.to_string()),
                ts: now - if rng.bool() { rng.i128(0..=jitter) } else { 0 },
                value: rng.i128(-magnitude..=magnitude),
            }
        })
        .collect();

    // A row at either very end is behind the first watermark, or meets a saturated bound of a join.
    let margin = i128::from(two_inputs);
    let (first, last) = rows.iter().fold((0, 0), |(first, last), row| (row.ts.min(first), row.ts.max(last)));
    let origin = pick(rng, ORIGINS).clamp(MIN + margin - first, MAX - margin - last);
    rows.iter_mut().for_each(|row| row.ts += origin);
    rows
}

/// How far any row is behind the highest before it.
fn disorder(rows: &[Row]) -> i128 {
    let mut highest = MIN;
    let behind = rows.iter().map(|row| {
        highest = highest.max(row.ts);
        highest - row.ts
    });
    behind.max().unwrap_or(0)
}

fn pick<T, const N: usize>(rng: &mut Rng, options: [T; N]) -> T {
    rng.choice(options).unwrap()
}
