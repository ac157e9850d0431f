//! The work of examples/wordcount, with metrics of its own or without.

use tidemill::{Counter, EndOfInput, Env, Files, Gauge, Histogram, Stream};

static WORDS: Counter = Counter::new("words");
static LAST_LINE: Gauge = Gauge::new("last_line_bytes");
static LINES: Histogram = Histogram::new("line_bytes", &[16.0, 32.0, 64.0, 128.0, 256.0, 1024.0]);

pub fn counts<const MEASURES: bool>(env: &Env, input: String) -> Stream<u64> {
    let words = env.read(Files::text(input)).process(|mut line, context| {
        if MEASURES {
            LAST_LINE.set(line.len() as f64);
            LINES.observe(line.len() as f64);
        }
        line.make_ascii_lowercase();
        for word in line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
            if MEASURES {
                WORDS.inc();
            }
            context.emit(word.to_owned());
        }
    });
    words.key_by(String::clone).window(EndOfInput).count().map(|word| word.value)
}
