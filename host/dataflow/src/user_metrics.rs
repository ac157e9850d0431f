//! Adds up what a guest reports of the job's own metrics: see "Metrics" in docs/writing-an-sdk.md.

use std::collections::BTreeMap;

use tidemill_protocol::{Histogram, UserMetric};

use crate::error::{Error, Result};

const MAX_METRICS: usize = 64;
const MAX_NAME_BYTES: usize = 64;
const MAX_BOUNDS: usize = 32;

/// One entry of a report, as yet unchecked.
pub(crate) struct Update<'a> {
    pub(crate) kind: u8,
    pub(crate) name: &'a [u8],
    pub(crate) numbers: &'a [u8],
}

impl Update<'_> {
    pub(crate) fn apply_to(&self, metrics: &mut BTreeMap<String, UserMetric>) -> Result<()> {
        let (name, change) = (self.name()?, self.change()?);
        let is_full = metrics.len() == MAX_METRICS;
        match (metrics.get_mut(name), change) {
            (None, _) if is_full => {
                let remedy = "Use fewer, and do not make their names from records";
                return Err(Error::failed(format!(
                    "'{name}' is over a task's limit of {MAX_METRICS} metrics. {remedy}"
                )));
            }
            (None, first) => _ = metrics.insert(name.into(), first),
            (Some(UserMetric::Counter(total)), UserMetric::Counter(rise)) => *total = finite(*total + rise),
            (Some(UserMetric::Gauge(value)), UserMetric::Gauge(latest)) => *value = latest,
            (Some(UserMetric::Histogram(all)), UserMetric::Histogram(more)) if all.bounds == more.bounds => {
                all.sum = finite(all.sum + more.sum);
                all.counts.iter_mut().zip(more.counts).for_each(|(count, more)| *count = count.saturating_add(more));
            }
            (Some(_), _) => {
                let problem = format!("two metrics named '{name}' differ in their kind or their bounds. Rename one");
                return Err(Error::failed(problem));
            }
        }
        Ok(())
    }

    fn name(&self) -> Result<&str> {
        let is_valid = |name: &&str| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        let problem = || format!("a metric's name must be 1 to {MAX_NAME_BYTES} ASCII letters, digits and underscores");
        str::from_utf8(self.name).ok().filter(is_valid).ok_or_else(|| Error::failed(problem()))
    }

    fn change(&self) -> Result<UserMetric> {
        let malformed = || Error::malformed("a metric's numbers do not fit its kind");
        let ([first, rest @ ..], []) = self.numbers.as_chunks::<8>() else { return Err(malformed()) };
        let (first, (bounds, counts)) = (finite(f64::from_le_bytes(*first)), rest.split_at(rest.len() / 2));
        let read = |words: &[[u8; 8]]| Vec::from_iter(words.iter().copied().map(f64::from_le_bytes));
        match (self.kind, bounds.len(), counts.len() - bounds.len()) {
            (0, 0, 0) if first >= 0.0 => Ok(UserMetric::Counter(first)),
            (1, 0, 0) if !first.is_nan() => Ok(UserMetric::Gauge(first)),
            (2, 1..=MAX_BOUNDS, 1) if !first.is_nan() => {
                let (bounds, counts) = (read(bounds), read(counts));
                let rises = bounds.iter().all(|it| it.is_finite()) && bounds.is_sorted_by(|low, high| low < high);
                let is_valid = rises && counts.iter().all(|&count| count >= 0.0);
                let counts = counts.into_iter().map(|count| count as u64).collect();
                is_valid
                    .then_some(UserMetric::Histogram(Histogram { bounds, counts, sum: first }))
                    .ok_or_else(malformed)
            }
            _ => Err(malformed()),
        }
    }
}

/// A sum of finite numbers may overflow.
fn finite(number: f64) -> f64 {
    number.clamp(f64::MIN, f64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(metrics: &mut BTreeMap<String, UserMetric>, kind: u8, name: &str, numbers: &[f64]) -> Result<()> {
        let numbers = Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
        Update { kind, name: name.as_bytes(), numbers: &numbers }.apply_to(metrics)
    }

    #[test]
    fn counts_add_up_without_overflowing_and_a_gauge_is_replaced() {
        let mut metrics = BTreeMap::new();
        for number in [3.0, 2.0] {
            apply(&mut metrics, 0, "counter", &[number]).unwrap();
            apply(&mut metrics, 0, "huge", &[f64::INFINITY]).unwrap();
            apply(&mut metrics, 1, "gauge", &[-number]).unwrap();
            apply(&mut metrics, 2, "histogram", &[number, 1.0, 10.0, number, 0.0, f64::MAX]).unwrap();
        }
        let histogram = Histogram { bounds: vec![1.0, 10.0], counts: vec![5, 0, u64::MAX], sum: 5.0 };
        assert_eq!((histogram.count(), Vec::from_iter(histogram.buckets())), (u64::MAX, vec![(1.0, 5), (10.0, 5)]));
        let expected = [
            UserMetric::Counter(5.0),
            UserMetric::Gauge(-2.0),
            UserMetric::Histogram(histogram),
            UserMetric::Counter(f64::MAX),
        ];
        assert_eq!(Vec::from_iter(metrics.into_values()), expected);
    }

    #[test]
    fn what_breaks_the_rules_is_refused_and_changes_nothing() {
        let mut metrics = BTreeMap::new();
        (0..63).for_each(|number| apply(&mut metrics, 0, &format!("m{number}"), &[1.0]).unwrap());
        apply(&mut metrics, 2, "h", &[0.0, 1.0, 0.0, 0.0]).unwrap();
        let (before, wide) = (metrics.clone(), Vec::from_iter((0..68).map(f64::from)));
        let cases: [(u8, &str, &[f64], &str); 16] = [
            (0, "more", &[1.0], "limit of 64 metrics"),
            (0, "", &[1.0], "name must be"),
            (0, &"n".repeat(65), &[1.0], "name must be"),
            (0, "m0\",tenant=\"other", &[1.0], "name must be"),
            (1, "m0", &[1.0], "differ in their kind"),
            (2, "h", &[0.0, 2.0, 0.0, 0.0], "or their bounds"),
            (3, "m0", &[1.0], "do not fit"),
            (0, "m0", &[], "do not fit"),
            (0, "m0", &[1.0, 1.0], "do not fit"),
            (0, "m0", &[-1.0], "do not fit"),
            (0, "m0", &[f64::NAN], "do not fit"),
            (1, "m0", &[f64::NAN], "do not fit"),
            (2, "h", &[0.0, 1.0, 0.0], "do not fit"),
            (2, "h", &[0.0, 1.0, f64::NAN, 0.0], "do not fit"),
            (2, "h", &[0.0, 1.0, 1.0, 0.0, 0.0, 0.0], "do not fit"),
            (2, "h", &wide, "do not fit"),
        ];
        for (kind, name, numbers, phrase) in cases {
            let error = apply(&mut metrics, kind, name, numbers).unwrap_err().to_string();
            assert!(error.contains(phrase), "{name} {numbers:?}: {error}");
        }
        assert_eq!(metrics, before);
    }
}
