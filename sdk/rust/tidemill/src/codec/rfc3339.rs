//! Timestamps in the one form that the SDK writes. Going through `fmt` would take longer than all the rest of a record.

use std::cell::Cell;

use chrono::{Datelike, NaiveDate};

const LAYOUT: [u8; 24] = *b"0000-00-00T00:00:00.000Z";
const DATE: usize = 10;
const FRACTION: usize = 19;
const DAY: i64 = 86_400_000;
const FOUR_DIGIT_YEARS: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

thread_local! {
    /// The start of the day that was last needed, and its date. The next timestamp is nearly always of the same.
    static LAST_DAY: Cell<(i64, [u8; DATE])> = const { Cell::new((0, *b"1970-01-01")) };
}

/// Whole seconds have no fraction. `None` outside the years 0 to 9999.
#[allow(unsafe_code)]
#[inline]
pub fn write(millis: i64, text: &mut [u8; 24]) -> Option<&str> {
    let (midnight, date) = match LAST_DAY.get() {
        day if (day.0..day.0 + DAY).contains(&millis) => day,
        _ => day_at(millis)?,
    };
    let (seconds, fraction) = ((millis - midnight) as u32 / 1000, (millis - midnight) as u32 % 1000);
    *text = LAYOUT;
    text[..DATE].copy_from_slice(&date);
    [text[11], text[12]] = two_digits(seconds / 3600);
    [text[14], text[15]] = two_digits(seconds / 60 % 60);
    [text[17], text[18]] = two_digits(seconds % 60);
    [text[20], text[21]] = two_digits(fraction / 10);
    text[22] += (fraction % 10) as u8;
    if fraction == 0 {
        text[FRACTION] = b'Z';
    }
    // SAFETY: it has only digits and the layout's own characters.
    Some(unsafe { str::from_utf8_unchecked(if fraction == 0 { &text[..=FRACTION] } else { text }) })
}

/// `None` for any text that [`write`] does not give.
#[inline]
pub fn read(text: &str) -> Option<i64> {
    let (&date, time) = text.as_bytes().split_first_chunk()?;
    let &[b'T', h0, h1, b':', m0, m1, b':', s0, s1, ref rest @ ..] = time else { return None };
    let fraction = match *rest {
        [b'Z'] => 0,
        [b'.', f0, f1, f2, b'Z'] => number([f0, f1, f2])?,
        _ => return None,
    };
    let (hour @ ..24, minute @ ..60, second @ ..60) = (number([h0, h1])?, number([m0, m1])?, number([s0, s1])?) else {
        return None;
    };
    let (midnight, _) = Some(LAST_DAY.get()).filter(|day| day.1 == date).or_else(|| day_of(date))?;
    Some(midnight + i64::from(((hour * 60 + minute) * 60 + second) * 1000 + fraction))
}

fn day_at(millis: i64) -> Option<(i64, [u8; DATE])> {
    let days = FOUR_DIGIT_YEARS.contains(&millis).then(|| millis.div_euclid(DAY))?;
    let date = NaiveDate::from_epoch_days(days as i32)?;
    let [[y0, y1], [y2, y3], [m0, m1], [d0, d1]] =
        [date.year() as u32 / 100, date.year() as u32 % 100, date.month(), date.day()].map(two_digits);
    LAST_DAY.set((days * DAY, [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]));
    Some(LAST_DAY.get())
}

fn day_of(date: [u8; DATE]) -> Option<(i64, [u8; DATE])> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = date else { return None };
    let day = NaiveDate::from_ymd_opt(number([y0, y1, y2, y3])? as i32, number([m0, m1])?, number([d0, d1])?)?;
    LAST_DAY.set((i64::from(day.to_epoch_days()) * DAY, date));
    Some(LAST_DAY.get())
}

#[inline(always)]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

#[inline(always)]
fn number<const DIGITS: usize>(text: [u8; DIGITS]) -> Option<u32> {
    text.into_iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0')))
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    #[test]
    fn it_writes_what_chrono_does_and_reads_that_back() {
        let ends = [FOUR_DIGIT_YEARS.start, FOUR_DIGIT_YEARS.end - 1, -1, 0, 951_782_400_000];
        for millis in FOUR_DIGIT_YEARS.step_by(31_556_952_125).chain(ends) {
            let expected = format!("{:?}", DateTime::from_timestamp_millis(millis).unwrap());
            for forgotten_by in [Some(0), None] {
                forgotten_by.and_then(day_at);
                assert_eq!(write(millis, &mut [0; 24]), Some(&*expected));
                forgotten_by.and_then(day_at);
                assert_eq!(read(&expected), Some(millis));
            }
        }
        assert_eq!(write(FOUR_DIGIT_YEARS.end, &mut [0; 24]), None);
        for other in ["2013-02-29T10:15:00Z", "2013-01-01T10:15:00.5Z", "2013-01-01 10:15:00Z", "2013-01-01T10:15:00"] {
            assert_eq!(read(other), None);
        }
    }
}
