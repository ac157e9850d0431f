//! Keeps batches small where records are slow, so that a barrier never queues behind much work.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchSize {
    records: usize,
    most: usize,
    target: Duration,
}

impl BatchSize {
    /// Small, since nothing is known yet of how slow the records are.
    pub(crate) const FIRST: usize = 8;
    /// What one batch from each of a task's channels should take together, unless they are very many.
    const ROUND: Duration = Duration::from_millis(100);
    const SHORTEST: Duration = Duration::from_millis(5);

    pub(crate) fn new(most: usize, channels: usize) -> Self {
        let target = (Self::ROUND / channels.max(1) as u32).max(Self::SHORTEST);
        Self { records: Self::FIRST.min(most), most, target }
    }

    pub(crate) fn records(self) -> usize {
        self.records
    }

    /// `took` includes the time spent waiting for tasks downstream, so that their slowness travels up.
    pub(crate) fn observe(&mut self, records: usize, took: Duration) {
        if records > 0 {
            let fitting = records as f64 * self.target.div_duration_f64(took);
            // A fast batch may only have filled a queue, so it vouches for no more than twice its own size.
            self.records = (fitting as usize).clamp(1, self.most.min(self.records.max(records * 2)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_while_records_are_fast_and_drops_at_once_when_they_are_slow() {
        let mut size = BatchSize::new(100, 2);
        let mut after = |records, millis| (size.observe(records, Duration::from_millis(millis)), size.records()).1;
        assert_eq!([after(8, 0), after(8, 0), after(1, 0)], [16, 16, 16]);
        assert_eq!([after(8, 0), after(16, 1), after(32, 1), after(64, 1)], [16, 32, 64, 100]);
        assert_eq!([after(100, 1000), after(0, 1), after(5, 60_000)], [5, 5, 1]);
    }
}
