//! Instants, durations, timers and watermarks.

use std::fmt;
use std::ops::{Add, Neg, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::DateTime;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::codec::rfc3339;

/// An instant, in milliseconds since 1970. Arithmetic on it saturates.
///
/// Files hold it as RFC 3339 text, such as `2013-01-01T10:15:00Z`, or outside the years 0 to 9999 as a number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub(crate) i64);

impl Timestamp {
    /// The watermark before any record.
    pub const MIN: Self = Self(i64::MIN);
    /// The watermark at the end of the input.
    pub const MAX: Self = Self(i64::MAX);

    /// The name by which the SDK's own deserializers know this type.
    pub(crate) const NAME: &str = "tidemill::Timestamp";

    /// The instant this many milliseconds after the start of 1970, in UTC.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// The milliseconds since the start of 1970, in UTC.
    pub const fn millis(self) -> i64 {
        self.0
    }
}

impl<D: Into<Millis>> Add<D> for Timestamp {
    type Output = Self;

    fn add(self, duration: D) -> Self {
        Self(self.0.saturating_add(duration.into().0))
    }
}

impl<D: Into<Millis>> Sub<D> for Timestamp {
    type Output = Self;

    fn sub(self, duration: D) -> Self {
        Self(self.0.saturating_sub(duration.into().0))
    }
}

impl Sub for Timestamp {
    type Output = Millis;

    fn sub(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match rfc3339::write(self.0, &mut [0; _]) {
            Some(text) => f.write_str(text),
            None => fmt::Display::fmt(&self.0, f),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not an RFC 3339 timestamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseTimestampError(String);

impl fmt::Display for ParseTimestampError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not a timestamp such as 2013-01-01T10:15:00Z", self.0)
    }
}

impl std::error::Error for ParseTimestampError {}

impl FromStr for Timestamp {
    type Err = ParseTimestampError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let in_any_form = || DateTime::parse_from_rfc3339(text).ok().map(|time| time.timestamp_millis());
        rfc3339::read(text).or_else(in_any_form).map(Self).ok_or_else(|| ParseTimestampError(text.to_owned()))
    }
}

impl Serialize for Timestamp {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable()
            && let Some(text) = rfc3339::write(self.0, &mut [0; _])
        {
            return serializer.serialize_str(text);
        }
        serializer.serialize_i64(self.0)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(Self::NAME, TimestampVisitor)
    }
}

struct TimestampVisitor;

impl<'de> de::Visitor<'de> for TimestampVisitor {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a timestamp, as RFC 3339 text or milliseconds since 1970")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Timestamp, D::Error> {
        if inner.is_human_readable() { inner.deserialize_any(self) } else { inner.deserialize_i64(self) }
    }

    fn visit_i64<E: de::Error>(self, millis: i64) -> Result<Timestamp, E> {
        Ok(Timestamp(millis))
    }

    fn visit_u64<E: de::Error>(self, millis: u64) -> Result<Timestamp, E> {
        i64::try_from(millis).map(Timestamp).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}

/// A signed number of milliseconds. Wherever one is asked for, a [`Duration`] will do too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Millis(pub i64);

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX))
    }
}

impl Neg for Millis {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

/// A time at which a key's function is called back. A key's timers are a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timer {
    /// Fires when the watermark rises to this time or past it.
    Event(Timestamp),
    /// Fires when the wall clock reaches this time.
    Processing(Timestamp),
}

impl Timer {
    /// The time that the timer is set for.
    pub fn time(self) -> Timestamp {
        let (Self::Event(time) | Self::Processing(time)) = self;
        time
    }

    pub(crate) fn domain(self) -> u8 {
        matches!(self, Self::Processing(_)).into()
    }
}

/// How the watermark follows the records' timestamps.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[must_use]
pub struct Watermarks {
    pub(crate) lag: Millis,
    idle_after: Option<Millis>,
    max_drift: Option<Millis>,
    max_ahead: Option<Millis>,
}

impl Watermarks {
    /// Waits for records that are up to `lag` behind the highest timestamp so far.
    pub fn lag(lag: impl Into<Millis>) -> Self {
        Self { lag: lag.into(), idle_after: None, max_drift: None, max_ahead: None }
    }

    /// A split that has been silent for this long no longer holds the watermark back.
    pub fn idle_after(self, silence: impl Into<Millis>) -> Self {
        Self { idle_after: Some(silence.into()), ..self }
    }

    /// A reader pauses while its watermark is further than this ahead of the slowest reader's.
    pub fn max_drift(self, drift: impl Into<Millis>) -> Self {
        Self { max_drift: Some(drift.into()), ..self }
    }

    /// A timestamp further than this ahead of the wall clock is counted, and does not move the watermark.
    pub fn max_ahead(self, ahead: impl Into<Millis>) -> Self {
        Self { max_ahead: Some(ahead.into()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_are_rfc_3339_where_that_can_hold_them() {
        for (millis, json) in [
            (1_357_035_300_000, "\"2013-01-01T10:15:00Z\""),
            (-1, "\"1969-12-31T23:59:59.999Z\""),
            (-62_167_219_200_000, "\"0000-01-01T00:00:00Z\""),
            (253_402_300_800_000, "253402300800000"),
            (i64::MIN, "-9223372036854775808"),
        ] {
            assert_eq!(serde_json::to_string(&Timestamp(millis)).unwrap(), json);
            assert_eq!(serde_json::from_str::<Timestamp>(json).unwrap(), Timestamp(millis));
        }
        assert_eq!("1970-01-01T01:00:01+01:00".parse(), Ok(Timestamp(1000)));
    }

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(Timestamp(1) + Duration::MAX, Timestamp::MAX);
        assert_eq!(Timestamp::MIN - Millis(1), Timestamp::MIN);
        assert_eq!(Timestamp::MAX - Timestamp::MIN, Millis(i64::MAX));
    }
}
