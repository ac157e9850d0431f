//! Which of a reader's splits to read next, and the watermark that they make together.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Next;
use crate::chain::Clock;

pub(super) struct Splits {
    splits: Vec<Split>,
    /// The numbers of those that have ended.
    free: Vec<usize>,
    /// Those with something to read, by highest timestamp and turn.
    ready: BTreeSet<(i64, u64, usize)>,
    /// The others that have not ended, and until when they wait.
    waiting: Vec<(usize, Option<Instant>)>,
    /// For each clock, the splits that hold its watermark back, by highest timestamp.
    holding: Vec<BTreeSet<(i64, usize)>>,
    turns: u64,
    one_by_one: bool,
}

struct Split {
    /// For each clock. It is `MAX` for a split that only watches: that keeps a clock from idling, but never moves it.
    highest: Vec<i64>,
    turn: u64,
    watches: bool,
    /// Whether it is read before all others, which might otherwise never leave it a turn.
    goes_first: bool,
    has_been_read: bool,
    /// When it was first asked in vain. Time in which it was not asked cannot make it idle.
    silent_since: Option<Instant>,
}

impl Split {
    fn rank(&self, index: usize) -> (i64, u64, usize) {
        (self.highest.first().copied().filter(|_| !self.goes_first).unwrap_or(i64::MIN), self.turn, index)
    }
}

impl Splits {
    pub(super) fn new(clocks: usize, one_by_one: bool) -> Self {
        let (splits, free, ready, waiting) = Default::default();
        Self { splits, free, ready, waiting, holding: vec![BTreeSet::new(); clocks], turns: 0, one_by_one }
    }

    /// The number that [`Self::add`] will give.
    pub(super) fn next_number(&self) -> usize {
        self.free.last().copied().unwrap_or(self.splits.len())
    }

    /// `highest` is empty for a split that is new.
    pub(super) fn add(&mut self, highest: &[i64], watches: bool) {
        let number = self.free.pop().unwrap_or(self.splits.len());
        let at = |clock| if watches { i64::MAX } else { highest.get(clock).copied().unwrap_or(i64::MIN) };
        let highest: Vec<i64> = (0..self.holding.len()).map(at).collect();
        self.holding.iter_mut().zip(&highest).for_each(|(holding, &highest)| _ = holding.insert((highest, number)));
        self.turns += 1;
        let has_been_read = highest.iter().any(|&highest| highest > i64::MIN);
        let goes_first = watches && !self.one_by_one;
        let split = Split { highest, turn: self.turns, watches, goes_first, has_been_read, silent_since: None };
        self.ready.insert(split.rank(number));
        match self.splits.get_mut(number) {
            Some(ended) => *ended = split,
            None => self.splits.push(split),
        }
    }

    /// With their highest timestamps, in the order in which they would be read.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = (usize, &[i64])> {
        let numbers = self.ready.iter().map(|it| it.2).chain(self.waiting.iter().map(|it| it.0));
        numbers.map(|number| (number, &*self.splits[number].highest))
    }

    pub(super) fn watches(&self, split: usize) -> bool {
        self.splits[split].watches
    }

    pub(super) fn have_ended(&self) -> bool {
        self.ready.is_empty() && self.waiting.is_empty()
    }

    pub(super) fn next(&self) -> Option<usize> {
        self.ready.first().map(|&(.., index)| index)
    }

    /// By the first clock, if there is one and the split has records.
    pub(super) fn highest(&self, split: usize) -> Option<i64> {
        Some(&self.splits[split]).filter(|split| !split.watches)?.highest.first().copied()
    }

    /// Of the splits that hold the first clock back, whether or not they have something to read.
    pub(super) fn least_highest(&self) -> i64 {
        self.holding.first().and_then(BTreeSet::first).map_or(i64::MAX, |&(highest, _)| highest)
    }

    /// The split that the first clock waits for.
    pub(super) fn holder(&self) -> Option<usize> {
        self.holding.first()?.first().filter(|&&(highest, _)| highest < i64::MAX).map(|&(_, split)| split)
    }

    pub(super) fn is_unplaced(&self, split: usize) -> bool {
        !self.splits[split].has_been_read && self.splits.len() > 1 && !self.holding.is_empty()
    }

    pub(super) fn next_wakeup(&self) -> Option<Instant> {
        self.waiting.iter().filter_map(|&(_, until)| until).min()
    }

    /// Makes ready those whose wait is over.
    pub(super) fn wake(&mut self, input_arrived: bool) {
        if self.waiting.is_empty() {
            return;
        }
        let now = Instant::now();
        let is_over =
            |&mut (_, until): &mut (usize, Option<Instant>)| input_arrived || until.is_some_and(|it| it <= now);
        self.ready.extend(self.waiting.extract_if(.., is_over).map(|(index, _)| self.splits[index].rank(index)));
    }

    /// Sets the clocks up for reading a ready split.
    pub(super) fn enter(&mut self, index: usize, clocks: &mut [Clock]) {
        let split = &self.splits[index];
        self.ready.remove(&split.rank(index));
        for ((clock, holding), &highest) in clocks.iter_mut().zip(&mut self.holding).zip(&split.highest) {
            holding.remove(&(highest, index));
            clock.highest = highest;
            clock.cap = holding.first().map_or(i64::MAX, |&(least, _)| clock.behind(least));
        }
    }

    /// Takes the split back from the clocks. Returns whether one of them rose beyond what the guest has seen.
    pub(super) fn leave(&mut self, index: usize, clocks: &mut [Clock], had_records: bool, next: Next) -> bool {
        let split = &mut self.splits[index];
        split.has_been_read |= had_records;
        if !self.one_by_one || split.watches {
            self.turns += 1;
            split.turn = self.turns;
        }
        split.silent_since = match next {
            Next::Wait(_) => split.silent_since.filter(|_| !had_records).or_else(|| Some(Instant::now())),
            Next::More | Next::Fetch | Next::Idle | Next::End => None,
        };

        let mut until = if let Next::Wait(until) = next { until } else { None };
        for ((clock, holding), highest) in clocks.iter().zip(&mut self.holding).zip(&mut split.highest) {
            *highest = clock.highest;
            let silence = clock.rule.idle_after.map(|millis| Duration::from_millis(millis.max(0) as u64));
            let idle_at = split.silent_since.zip(silence).and_then(|(since, silence)| since.checked_add(silence));
            if !matches!(next, Next::End | Next::Idle) && idle_at.is_none_or(|idle_at| idle_at > Instant::now()) {
                holding.insert((*highest, index));
                until = until.into_iter().chain(idle_at).min();
            }
        }
        match next {
            Next::More => _ = self.ready.insert(split.rank(index)),
            Next::Wait(_) | Next::Fetch | Next::Idle => self.waiting.push((index, until)),
            Next::End => self.free.push(index),
        }
        self.settle(clocks)
    }

    fn settle(&self, clocks: &mut [Clock]) -> bool {
        let mut rose = false;
        for (place, (clock, holding)) in clocks.iter_mut().zip(&self.holding).enumerate() {
            clock.idle = holding.is_empty();
            let highest = match holding.first() {
                Some(&(least, _)) => Some(least).filter(|&least| least < i64::MAX),
                // With all idle, the highest makes the result the same in whatever order they fell silent.
                None => self.unfinished().map(|(_, highest)| highest[place]).filter(|&it| it < i64::MAX).max(),
            };
            let before = clock.watermark;
            (clock.highest, clock.cap) = (highest.unwrap_or(i64::MIN), i64::MAX);
            clock.catch_up();
            rose |= clock.watermark > before;
        }
        rose
    }
}

#[cfg(test)]
mod tests {
    use tidemill_graph::plan::EventTime;

    use super::*;

    fn reading(
        count: usize,
        idle_after: Option<i64>,
    ) -> impl FnMut(usize, Option<i64>, Next) -> (i64, bool, Option<usize>) {
        let mut clocks = [Clock::new(0, EventTime { idle_after, ..EventTime::default() })];
        let mut splits = Splits::new(clocks.len(), true);
        (0..count).for_each(|_| splits.add(&[], false));
        move |split, highest, next| {
            splits.wake(true);
            splits.enter(split, &mut clocks);
            clocks[0].highest = highest.unwrap_or(clocks[0].highest);
            splits.leave(split, &mut clocks, highest.is_some(), next);
            (clocks[0].watermark, clocks[0].idle, splits.next())
        }
    }

    #[test]
    fn the_split_furthest_behind_holds_the_watermark_and_is_read_next() {
        let mut read = reading(3, None);
        assert_eq!(read(0, Some(500), Next::More), (i64::MIN, false, Some(1)));
        assert_eq!(read(1, Some(100), Next::More), (i64::MIN, false, Some(2)));
        assert_eq!(read(2, Some(300), Next::More), (99, false, Some(1)));
        assert_eq!(read(1, Some(900), Next::End), (299, false, Some(2)));
        assert_eq!(read(2, None, Next::Wait(None)), (299, false, Some(0)));
    }

    #[test]
    fn an_idle_split_lets_go_until_it_has_records_again() {
        let mut read = reading(2, Some(0));
        read(0, Some(100), Next::More);
        assert_eq!(read(1, None, Next::Wait(None)), (99, false, Some(0)));
        assert_eq!(read(1, Some(50), Next::More), (99, false, Some(1)));
        assert_eq!(read(0, Some(400), Next::Wait(None)), (99, false, Some(1)));
        let (watermark, idle, _) = read(1, None, Next::Wait(None));
        assert_eq!((watermark, idle), (399, true));
    }

    #[test]
    fn a_split_whose_records_are_on_their_way_holds_time_and_one_that_says_it_is_idle_does_not() {
        let mut read = reading(2, Some(0));
        read(0, Some(100), Next::More);
        assert_eq!(read(1, None, Next::Fetch).0, i64::MIN);
        let mut read = reading(2, None);
        read(0, Some(100), Next::More);
        assert_eq!(read(1, None, Next::Idle).0, 99);
    }
}
