//! What a task reports of its work.

use serde::{Deserialize, Serialize};

/// Members that have their default value are left out of the JSON, as most are for most tasks.
macro_rules! metrics {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a task, or several together, have done so far.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Metrics {
            /// The least of those that have one.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub watermark: Option<i64>,
            /// The size of the input, if all of it is known. It is 0 for a task that has no split.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub input_bytes: Option<u64>,
            $(
                $(#[$doc])*
                #[serde(skip_serializing_if = "is_zero")]
                pub $name: u64,
            )*
        }

        impl std::iter::Sum for Metrics {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self { input_bytes: Some(0), ..Self::default() }, |a, b| Self {
                    watermark: a.watermark.into_iter().chain(b.watermark).min(),
                    input_bytes: a.input_bytes.zip(b.input_bytes).map(|(a, b)| a.saturating_add(b)),
                    $($name: a.$name.saturating_add(b.$name),)*
                })
            }
        }
    };
}

metrics! {
    /// From sources.
    records_read,
    /// From other tasks.
    records_in,
    /// To other tasks.
    records_out,
    /// To sinks.
    records_written,
    /// Rows that a window or a join left out for being late, whether or not the job reads them.
    late,
    /// Bad records.
    skipped,
    dead_letters,
    /// Timestamps too far ahead of the wall clock to move the watermark.
    far_future,
    /// Calls that lookups have started, and their attempts after the first.
    lookup_calls,
    lookup_retries,
    /// Records that shared the call of an earlier one.
    lookup_cache_hits,
    /// Records that the job was given with a failure.
    lookup_failures,
    input_bytes_read,
    /// Of the keys and values of `records_in` and `records_out`.
    bytes_in,
    bytes_out,
    /// Of `records_written`, as the job encodes them for its sinks.
    bytes_written,
    /// Of the task's thread, and those that it starts.
    cpu_micros,
    /// These three add up to the task's age. Waiting for a turn on the CPU is busy.
    busy_micros,
    backpressured_micros,
    idle_micros,
    /// What it holds of its slot's budget now.
    memory_bytes,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Metrics {
    /// How long a task that only waits, or looks for input in vain, goes unreported.
    const QUIET_MICROS: u64 = 10_000_000;
    /// Less of any other time, or of a change in memory, is no news.
    const NOTABLE_MICROS: u64 = 10_000;
    const NOTABLE_BYTES: u64 = 64 << 10;

    /// Whether these are worth sending to one who has `reported`. So a task that is not heard from is idle.
    pub fn are_news_after(&self, reported: &Self) -> bool {
        let Self { cpu_micros, busy_micros, backpressured_micros, idle_micros, memory_bytes, .. } = *reported;
        Self { cpu_micros, busy_micros, backpressured_micros, idle_micros, memory_bytes, ..*self } != *reported
            || self.cpu_micros.abs_diff(cpu_micros) >= Self::NOTABLE_MICROS
            || self.busy_micros.abs_diff(busy_micros) >= Self::NOTABLE_MICROS
            || self.backpressured_micros.abs_diff(backpressured_micros) >= Self::NOTABLE_MICROS
            || self.memory_bytes.abs_diff(memory_bytes) >= Self::NOTABLE_BYTES
            || self.idle_micros.abs_diff(idle_micros) >= Self::QUIET_MICROS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_only_polls_is_news_every_ten_seconds_and_one_record_is_at_once() {
        let reported = Metrics { records_read: 5, memory_bytes: 1 << 20, ..Metrics::default() };
        let polled = Metrics { idle_micros: 9_000_000, busy_micros: 900, cpu_micros: 900, ..reported };
        assert!(!Metrics { memory_bytes: (1 << 20) + 100, ..polled }.are_news_after(&reported));
        for news in [
            Metrics { idle_micros: 10_000_000, ..polled },
            Metrics { records_read: 6, ..polled },
            Metrics { watermark: Some(0), ..polled },
            Metrics { busy_micros: 200_000, ..polled },
            Metrics { backpressured_micros: 200_000, ..polled },
            Metrics { memory_bytes: 0, ..polled },
        ] {
            assert!(news.are_news_after(&reported), "{news:?}");
        }
    }

    #[test]
    fn the_json_has_only_what_is_set() {
        let (metrics, json) =
            (Metrics { late: 2, watermark: Some(0), ..<_>::default() }, r#"{"watermark":0,"late":2}"#);
        assert_eq!(serde_json::to_string(&metrics).unwrap(), json);
        assert_eq!(serde_json::from_str::<Metrics>(json).unwrap(), metrics);
    }
}
