//! The one schedule of retries that connectors share.

use std::time::Duration;

use tidemill_graph::plan::Retry;

/// The wait before each attempt after the first. It ends when the attempts are used up.
pub fn backoffs(retry: Retry) -> impl Iterator<Item = Duration> + Send {
    let (first, most) = (retry.backoff.max(0) as u64, retry.max_backoff.max(0) as u64);
    (0..retry.attempts.saturating_sub(1)).map(move |made| {
        let full = first.saturating_mul(2_u64.saturating_pow(made)).min(most);
        // Calls that failed together should not all come back together.
        Duration::from_millis(fastrand::u64(full.div_ceil(2)..=full))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_and_end_with_the_attempts() {
        let waits: Vec<_> = backoffs(Retry { attempts: 80, backoff: 100, max_backoff: 500 }).collect();
        assert_eq!(waits.len(), 79);
        let bounds = [100, 200, 400].into_iter().chain(std::iter::repeat(500));
        assert!(waits.iter().zip(bounds).all(|(wait, full)| (full / 2..=full).contains(&wait.as_millis())));
        assert_eq!(backoffs(Retry { attempts: 1, ..Retry::default() }).count(), 0);
    }
}
