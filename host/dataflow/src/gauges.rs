//! A task's metrics. They are worked out when they are read, so a task that waits need not wake to keep them right.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidemill_budget::Tally;
use tidemill_budget::cpu::Meter;
use tidemill_protocol::{Details, Holder, Metrics};
use tidemill_sandbox::Profiler;

#[derive(Default)]
pub(crate) struct Gauges {
    counts: Mutex<Metrics>,
    times: Mutex<Times>,
    pub(crate) cpu: Meter,
    pub(crate) memory: Tally,
    pub(crate) details: Mutex<Details>,
    pub(crate) profiler: Profiler,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Doing {
    Work,
    WaitingForRoom,
    WaitingForInput,
}

#[derive(Clone, Copy, Default)]
struct Times {
    /// And since when. Nothing, before the task starts and after it ends.
    doing: Option<(Doing, Instant)>,
    /// By what it was doing.
    spent: [Duration; 3],
}

impl Times {
    fn turn_to(&mut self, next: Option<Doing>) {
        let now = Instant::now();
        if let Some((done, since)) = std::mem::replace(&mut self.doing, next.map(|next| (next, now))) {
            self.spent[done as usize] += now - since;
        }
    }
}

impl Gauges {
    pub(crate) fn turn_to(&self, next: Option<Doing>) {
        self.times.lock().turn_to(next);
    }

    /// Takes the members that the task counts itself.
    pub(crate) fn publish(&self, counts: &Metrics) {
        *self.counts.lock() = *counts;
    }

    pub(crate) fn wait_for_watermark_of(&self, holder: Option<Holder>) {
        self.details.lock().watermark_holder = holder;
    }

    pub(crate) fn read(&self) -> Metrics {
        let spent = {
            let mut times = self.times.lock();
            let doing = times.doing.map(|(doing, _)| doing);
            times.turn_to(doing);
            times.spent
        };
        let [busy_micros, backpressured_micros, idle_micros] = spent.map(|time| time.as_micros() as u64);
        let (cpu_micros, memory_bytes) = (self.cpu.time().as_micros() as u64, self.memory.bytes() as u64);
        Metrics { cpu_micros, busy_micros, backpressured_micros, idle_micros, memory_bytes, ..*self.counts.lock() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_counts_while_it_lasts_and_time_stops_with_the_task() {
        let (gauges, pause) = (Gauges::default(), || std::thread::sleep(Duration::from_millis(2)));
        gauges.turn_to(Some(Doing::WaitingForRoom));
        pause();
        let waiting = gauges.read();
        assert!(waiting.backpressured_micros >= 2000 && waiting.busy_micros + waiting.idle_micros == 0);

        gauges.turn_to(None);
        let ended = gauges.read();
        pause();
        assert_eq!(gauges.read(), ended);
    }
}
