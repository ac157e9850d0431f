//! Timestamps as microseconds, and dates as days, since 1970.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;

use super::Flaw;
use crate::bad_record::shown;

pub const MICROS_A_DAY: i64 = 86_400_000_000;
const EPOCH: DateTime = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0);
/// The years from -9999 to 9999.
const CALENDAR: std::ops::Range<i64> = -4_371_587 * MICROS_A_DAY..2_932_897 * MICROS_A_DAY;

/// `2013-01-01T10:15:00.250Z`, where the T may be a space, and the fraction and the Z may be missing.
#[inline(always)]
pub fn usual_timestamp(text: &[u8]) -> Option<i64> {
    let (text, rest) = text.split_first_chunk::<19>()?;
    if !matches!(text[10], b'T' | b' ') {
        return None;
    }
    let [century, _, year, _, _, month, ..] = two_digit_numbers(*text.first_chunk()?, *b"0000-00-")?;
    let [_, _, _, _, _, _, day, _] = two_digit_numbers(*text[2..].first_chunk()?, *b"00-00-00")?;
    let [hour, _, _, minute, _, _, second, _] = two_digit_numbers(*text.last_chunk()?, *b"00:00:00")?;
    let year = u32::from(century) * 100 + u32::from(year);
    // Leap days, leap seconds and the year 0 are left to jiff.
    let days_in_month = *[31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31].get(month.wrapping_sub(1) as usize)?;
    if year == 0 || !(1..=days_in_month).contains(&day) || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let micros = match rest.strip_suffix(b"Z").unwrap_or(rest) {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) => {
            (0..6).fold(0, |micros, at| micros * 10 + digits.get(at).map_or(0, |digit| i64::from(digit - b'0')))
        }
        _ => return None,
    };
    let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    Some(days_since_1970(year, month.into(), day.into()) * MICROS_A_DAY + seconds * 1_000_000 + micros)
}

/// From 1970 to the year 9000 or so, which needs no closer look.
#[inline(always)]
pub fn usual_millis(millis: i64) -> Option<i64> {
    (0..222_000_000_000_000).contains(&millis).then(|| millis * 1000)
}

/// The number that starts at each place in `text`, if it has a digit for each `0` of `layout` and the same otherwise.
#[inline(always)]
fn two_digit_numbers(text: [u8; 8], layout: [u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(text) ^ u64::from_le_bytes(layout);
    // Adding this sets the high bit of a byte that is over 9, or over 0 where no digit belongs.
    let mut room = 0;
    for (at, byte) in layout.iter().enumerate() {
        room |= if *byte == b'0' { 0x7f - 9 } else { 0x7f } << (8 * at);
    }
    if (digits.wrapping_add(room) | digits) & u64::from_le_bytes([0x80; 8]) != 0 {
        return None;
    }
    Some((digits * 10 + (digits >> 8)).to_le_bytes())
}

/// Counts years from March, which puts the leap day last.
#[inline(always)]
fn days_since_1970(year: u32, month: u32, day: u32) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    i64::from(year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day) - 719_469
}

pub fn timestamp(text: &str) -> Result<i64, Flaw> {
    if let Ok(millis) = text.parse() {
        return from_millis(millis);
    }
    let iso = as_iso(text);
    // This also takes 9999-12-31, which many tables use for "never", and which is beyond jiff's timestamps.
    if let Some(micros) = usual_timestamp(iso.as_bytes()) {
        return Ok(micros);
    }
    let in_utc = || Offset::UTC.to_timestamp(civil(&iso)?).ok();
    let timestamp = iso
        .parse()
        .ok()
        .or_else(in_utc)
        .ok_or_else(|| refusal("a timestamp", text, "2024-01-31T09:30:00Z, or as whole milliseconds since 1970"))?;
    Ok(timestamp.as_nanosecond().div_euclid(1000) as i64)
}

pub fn from_millis(millis: i128) -> Result<i64, Flaw> {
    let timestamp = i64::try_from(millis).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    timestamp.map(Timestamp::as_microsecond).ok_or_else(|| {
        Flaw::new(format!("{millis} is beyond the year 9999. A timestamp that is an integer must be in milliseconds"))
    })
}

#[inline(always)]
pub fn within_calendar(micros: i64) -> Result<i64, Flaw> {
    if CALENDAR.contains(&micros) { Ok(micros) } else { Err(Flaw::new("it is outside the years -9999 to 9999")) }
}

/// In UTC.
pub fn civil_at(micros: i64) -> Option<DateTime> {
    EPOCH.checked_add(jiff::SignedDuration::from_micros(micros)).ok()
}

pub fn midnight(days: i64) -> Option<DateTime> {
    civil_at(days.checked_mul(MICROS_A_DAY)?)
}

/// Takes a time of midnight too, which spreadsheets add.
pub fn date(text: &str) -> Result<i64, Flaw> {
    let midnight = civil(&as_iso(text)).filter(|civil| civil.time() == Time::midnight());
    let midnight = midnight.ok_or_else(|| refusal("a date", text, "2024-01-31"))?;
    Ok(midnight.duration_since(EPOCH).as_hours() / 24)
}

/// Refuses the name of a time zone, which jiff would pass over.
fn civil(iso: &str) -> Option<DateTime> {
    iso.parse().ok().filter(|_| !iso.contains('['))
}

/// Respells the forms that can mean only one thing: `2024/01/31`, and a space before `UTC` or an offset.
fn as_iso(text: &str) -> Cow<'_, str> {
    let mut iso = Cow::Borrowed(text);
    if text.as_bytes().get(4) == Some(&b'/') {
        iso = text.replacen('/', "-", 2).into();
    }
    match iso.rsplit_once(' ') {
        Some((time, "UTC" | "GMT" | "Z")) if time.contains(':') => format!("{time}Z").into(),
        Some((time, offset)) if offset.starts_with(['+', '-']) => format!("{time}{offset}").into(),
        _ => iso,
    }
}

fn refusal(expected: &str, text: &str, example: &str) -> Flaw {
    let mut parts = text.split(['/', '.', '-', ' ']).map(|part| part.parse::<u8>().is_ok_and(|number| number <= 31));
    let day_or_month_first = parts.next() == Some(true) && parts.next() == Some(true);
    let why = if day_or_month_first { ", and the order of day and month is never guessed" } else { "" };
    Flaw::new(format!("expected {expected}, found {}{why}. Write it as {example}", shown(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_agrees_with_jiff_or_declines() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..50_000 {
            let [month, day, hour, minute, second] = [14, 33, 25, 61, 62].map(|bound| random.u8(..bound));
            let end = random.choice(["", "Z", ".5", ".123Z", ".123456789Z", ".Z", "+01:00"]).unwrap();
            let text =
                format!("{:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{end}", random.u16(..10_000));
            let mut text = text.into_bytes();
            if random.u8(..4) == 0 {
                text[random.usize(..19)] = random.u8(..128);
            }
            let text = String::from_utf8(text).unwrap();
            if let Some(micros) = usual_timestamp(text.as_bytes()) {
                let civil: DateTime = text.trim_end_matches('Z').parse().unwrap();
                let since_1970 = civil.duration_since(EPOCH);
                assert_eq!(since_1970.as_nanos().div_euclid(1000), i128::from(micros), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 15_000);
    }
}
