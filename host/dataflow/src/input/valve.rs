//! Makes one watermark out of those of a task's input channels.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Active,
    Idle,
    /// It has ended, or never had a say.
    Out,
}

#[derive(Debug)]
pub(super) struct Valve {
    channels: Vec<(Status, i64)>,
}

impl Valve {
    pub(super) fn new(has_a_say: impl Iterator<Item = bool>) -> Self {
        Self { channels: has_a_say.map(|it| (if it { Status::Active } else { Status::Out }, i64::MIN)).collect() }
    }

    pub(super) fn update(&mut self, channel: usize, status: Status, watermark: i64) {
        let channel = &mut self.channels[channel];
        if channel.0 != Status::Out {
            *channel = (status, channel.1.max(watermark));
        }
    }

    /// How far this channel's own watermarks may raise the task's while it sends records.
    pub(super) fn ceiling(&self, channel: usize) -> i64 {
        if self.channels[channel].0 == Status::Out {
            return i64::MIN;
        }
        let others = self.channels.iter().enumerate().filter(|&(index, it)| index != channel && it.0 == Status::Active);
        others.map(|(_, it)| it.1).min().unwrap_or(i64::MAX)
    }

    /// May be lower than before, when an idle channel has woken.
    pub(super) fn watermark(&self) -> i64 {
        // With all idle, the highest makes the result the same in whatever order they fell silent.
        self.with(Status::Active).min().or_else(|| self.with(Status::Idle).max()).unwrap_or(i64::MAX)
    }

    /// The channel that the watermark waits for.
    pub(super) fn holder(&self) -> Option<usize> {
        let active = self.channels.iter().enumerate().filter(|(_, it)| it.0 == Status::Active);
        active.min_by_key(|(_, it)| it.1).map(|(channel, _)| channel)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.with(Status::Active).next().is_none()
    }

    fn with(&self, status: Status) -> impl Iterator<Item = i64> {
        self.channels.iter().filter(move |it| it.0 == status).map(|it| it.1)
    }
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    #[test]
    fn idle_channels_are_passed_over_and_only_the_last_end_gives_the_maximum() {
        let mut valve = Valve::new([true, true, true, false].into_iter());
        let mut after = |channel, status, watermark| {
            valve.update(channel, status, watermark);
            (valve.watermark(), valve.is_idle())
        };
        assert_eq!(after(0, Active, 10), (i64::MIN, false));
        assert_eq!(after(1, Active, 30), (i64::MIN, false));
        assert_eq!(after(2, Out, i64::MIN), (10, false));
        assert_eq!(after(3, Active, 5), (10, false));
        assert_eq!(after(1, Idle, 30), (10, false));
        assert_eq!(after(0, Idle, 10), (30, true));
        assert_eq!(after(0, Active, 40), (40, false));
        assert_eq!(after(0, Out, i64::MIN), (30, true));
        assert_eq!(after(1, Out, i64::MIN), (i64::MAX, true));
    }
}
