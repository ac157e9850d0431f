//! Values, in Flink's spellings.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

/// The error completes the sentence "Give it ...".
pub type Parsed<T> = Result<T, String>;

const SIZES: &[(&str, u64)] = &[
    (" b bytes", 1),
    ("k kb kib kibibytes", 1 << 10),
    ("m mb mib mebibytes", 1 << 20),
    ("g gb gib gibibytes", 1 << 30),
    ("t tb tib tebibytes", 1 << 40),
];

const NANOSECONDS: &[(&str, u64)] = &[
    ("ns nano nanos nanosecond nanoseconds", 1),
    ("µs us micro micros microsecond microseconds", 1_000),
    (" ms milli millis millisecond milliseconds", 1_000_000),
    ("s sec secs second seconds", 1_000_000_000),
    ("m min minute minutes", 60_000_000_000),
    ("h hour hours", 3_600_000_000_000),
    ("d day days", 86_400_000_000_000),
];

pub fn text(value: &str) -> Parsed<String> {
    if value.is_empty() { Err("some text".to_owned()) } else { Ok(value.to_owned()) }
}

/// Separated by commas, or by semicolons as in Flink.
pub fn list(value: &str) -> Parsed<Vec<String>> {
    value.split([',', ';']).map(|item| text(item.trim())).collect()
}

pub fn flag(value: &str) -> Parsed<bool> {
    value.trim().to_lowercase().parse().map_err(|_| "true or false".to_owned())
}

pub fn number(value: &str, most: u32) -> Parsed<u32> {
    let number = value.trim().parse().ok().filter(|it| (1..=most).contains(it));
    number.ok_or_else(|| format!("a whole number from 1 to {most}"))
}

pub fn within<T: FromStr + PartialOrd + Display>(value: &str, least: T, most: T) -> Parsed<T> {
    let number = value.trim().parse().ok().filter(|it| least <= *it && *it <= most);
    number.ok_or_else(|| format!("a number from {least} to {most}"))
}

pub fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim()));
    chosen.map(|&(_, it)| it).ok_or_else(|| choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(" or "))
}

pub fn size(value: &str) -> Parsed<usize> {
    let bytes = quantity(value, SIZES).and_then(|it| usize::try_from(it).ok()).filter(|&it| it > 0);
    bytes.ok_or_else(|| "a whole number above 0 and a unit (b, kb, mb, gb or tb), such as 512mb".to_owned())
}

pub fn duration(value: &str, least_millis: u64) -> Parsed<Duration> {
    let duration = quantity(value, NANOSECONDS).map(Duration::from_nanos);
    duration.filter(|&it| it >= Duration::from_millis(least_millis)).ok_or_else(|| {
        format!("{least_millis} ms or more, as a whole number and a unit (ms, s, min, h or d), such as 100ms")
    })
}

/// Each unit is its spellings, separated by spaces, and its worth. The empty spelling is that of a bare number.
fn quantity(value: &str, units: &[(&str, u64)]) -> Option<u64> {
    let value = value.trim().to_lowercase();
    let unit = value.trim_start_matches(|it: char| it.is_ascii_digit());
    let count: u64 = value[..value.len() - unit.len()].parse().ok()?;
    let (_, worth) = units.iter().find(|(spellings, _)| spellings.split(' ').any(|it| it == unit.trim()))?;
    count.checked_mul(*worth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary() {
        assert_eq!(["7", "2k", "64m", "64 MB", "1 GiB"].map(size), [7, 2 << 10, 64 << 20, 64 << 20, 1 << 30].map(Ok));
        assert!(["", "0", "mb", "-1m", "1.5g", "3 parsecs", "99999999999 tb"].iter().all(|it| size(it).is_err()));
    }

    #[test]
    fn a_bare_duration_is_milliseconds() {
        let millis = |text| duration(text, 1).map(|it| it.as_millis());
        assert_eq!(["250", "2s", "1 min", "1m", "1 H"].map(millis), [250, 2_000, 60_000, 60_000, 3_600_000].map(Ok));
        assert!(["0", "5 us", "soon", "999999999 d"].iter().all(|it| millis(it).is_err()));
    }
}
