//! Which windows of a fixed size a row falls in.

use std::ops::RangeInclusive;

use tidemill_state::Window;

/// Windows of `size` that start every `slide`. Bounds beyond the range of times are cut to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    size: i64,
    slide: i64,
    /// Less than `slide`, and not negative.
    offset: i64,
}

impl Grid {
    pub(super) fn new(size: i64, slide: i64, offset: i64) -> Self {
        Self { size, slide, offset: offset.rem_euclid(slide) }
    }

    /// Latest first.
    #[inline]
    pub(super) fn windows(self, time: i64) -> impl Iterator<Item = Window> {
        let since_start = time.rem_euclid(self.slide) - self.offset;
        let since_start = if since_start < 0 { since_start + self.slide } else { since_start };
        std::iter::successors(Some(since_start), move |since| since.checked_add(self.slide))
            .take_while(move |&since| since < self.size)
            .map(move |since| Window { start: time.saturating_sub(since), end: time.saturating_add(self.size - since) })
    }

    /// The times that are in `window` and in no later one.
    pub(super) fn last_held_by(self, window: Window) -> RangeInclusive<i64> {
        if self.slide >= self.size {
            return times(window);
        }
        let next_start = match window.start {
            i64::MIN => window.end.saturating_sub(self.size - self.slide),
            start => start.saturating_add(self.slide),
        };
        times(Window { start: window.start, end: next_start })
    }
}

/// A window that was cut at the greatest time holds that time too.
pub(super) fn times(window: Window) -> RangeInclusive<i64> {
    match window.end {
        i64::MAX => window.start..=i64::MAX,
        i64::MIN => RangeInclusive::new(0, -1),
        end => window.start..=end - 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn membership_matches_trying_every_start() {
        for (size, slide, offset) in [(10, 10, 0), (10, 4, 1), (3, 10, -23), (7, 1, 0)] {
            let grid = Grid::new(size, slide, offset);
            for time in (-30..30).chain(i64::MIN..i64::MIN + 30).chain(i64::MAX - 30..=i64::MAX) {
                let (wide, cut) = (i128::from(time), |it: i128| it.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
                let expected: Vec<_> = (wide - i128::from(size) + 1..=wide)
                    .rev()
                    .filter(|start| (start - i128::from(offset)) % i128::from(slide) == 0)
                    .map(|start| Window { start: cut(start), end: cut(start + i128::from(size)) })
                    .collect();
                assert_eq!(grid.windows(time).collect::<Vec<_>>(), expected, "{grid:?} at {time}");

                let holders: Vec<_> = expected.iter().map(|&it| grid.last_held_by(it).contains(&time)).collect();
                if time < i64::MAX {
                    assert!(holders.iter().enumerate().all(|(age, &last)| last == (age == 0)), "{grid:?} at {time}");
                }
            }
        }
    }
}
