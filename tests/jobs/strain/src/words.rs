//! The work of examples/wordcount, with metrics of its own or without.

use tidemill::{Counter, EndOfInput, Env, Files, Gauge, Histogram, Stream};

static WORDS: Counter = Counter::new("words");
static LAST_LINE: Gauge = Gauge::new("last_line_bytes");
static LINES: Histogram = Histogram::new("line_bytes", &[16.0, 32.0, 64.0, 128.0, 256.0, 1024.0]);

/// Either way the same machine code runs: two compilations of it differ by more than the metrics cost.
pub fn counts(env: &Env, input: String, measures: bool) -> Stream<u64> {
    let words = env.read(Files::text(input)).process(move |mut line, context| {
        if measures {
            LAST_LINE.set(line.len() as f64);
            LINES.observe(line.len() as f64);
        }
        line.make_ascii_lowercase();
        for word in line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
            if measures {
                WORDS.inc();
            }
            context.emit(word.to_owned());
        }
    });
    words.key_by(String::clone).window(EndOfInput).count().map(|word| word.value)
}
