//! Names and figures as they stand in a sentence.

use std::time::Duration;

const LONGEST_NAME: usize = 80;
const LONGEST_CAUSE: usize = 240;

fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

pub fn quoted(name: &str) -> String {
    format!("“{}”", clipped(name, LONGEST_NAME))
}

/// The first line of a failure's cause, without a full stop.
pub fn headline(cause: &str) -> String {
    clipped(cause.lines().next().unwrap_or_default().trim_end_matches(['.', ':']), LONGEST_CAUSE)
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share.clamp(0.0, 1.0))
}

pub fn records(count: f64) -> String {
    match count {
        ..0.95 => format!("{count:.1} records"),
        ..1.5 => "1 record".into(),
        ..9_999.5 => format!("{count:.0} records"),
        ..999_500.0 => format!("{:.0},000 records", count / 1e3),
        _ => format!("{:.1} million records", count / 1e6),
    }
}

pub fn span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

/// `None` if it is no date.
pub fn date(watermark: Option<i64>) -> Option<String> {
    Some(jiff::Timestamp::from_millisecond(watermark?).ok()?.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
}
