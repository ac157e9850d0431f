//! Many keys that each come often, so that the combiner is worth keeping.

use tidemill::{EndOfInput, Millis, Stream, Tumbling};

const KEYS: i64 = 3000;

/// Counts each key in windows of 50,000 numbers, and over all of them.
pub fn describe(numbers: &Stream<i64>) {
    let keyed = || numbers.key_by(|number| number / 2 % KEYS);
    let by_window = keyed().window(Tumbling::of(Millis(50_000))).count().id("by-window");
    by_window.map(|it| format!("{} from {}: {}", it.key, it.start.millis(), it.value)).print();
    keyed().window(EndOfInput).count().id("in-all").map(|it| format!("{} in all: {}", it.key, it.value)).print();
}
