//! Writes metrics in Prometheus's text format.

use std::collections::BTreeMap;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};
use rustix::time::{ClockId, clock_gettime};
use tidemill_protocol::{Histogram, JobId, JobSpec};

/// A job chooses its own name and those of its tasks, and each series repeats them.
const LABEL_BYTES: usize = 128;

/// Names are given without `tidemill_`.
#[derive(Default)]
pub struct Exposition(BTreeMap<&'static str, MetricFamily>);

#[derive(Clone, Default)]
pub struct Labels(Vec<LabelPair>);

impl Labels {
    pub fn of_job(id: JobId, spec: &JobSpec) -> Self {
        let tenant = spec.tenant.as_deref().unwrap_or_default();
        Self::default().with("tenant", tenant).with("job_id", &id.to_string()).with("job_name", &spec.name)
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let (mut pair, mut labels) = (LabelPair::default(), self.clone());
        pair.set_name(name.into());
        pair.set_value(value[..value.floor_char_boundary(LABEL_BYTES)].into());
        labels.0.push(pair);
        labels
    }
}

impl Exposition {
    /// It is a counter if its name ends in `_total`, and else a gauge.
    pub fn add(&mut self, name: &'static str, help: &str, labels: &Labels, value: f64) {
        let mut metric = Metric::from_label(labels.0.clone());
        if name.ends_with("_total") {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            self.push(name, help, MetricType::COUNTER, metric);
        } else {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            self.push(name, help, MetricType::GAUGE, metric);
        }
    }

    pub(super) fn add_histogram(&mut self, name: &'static str, help: &str, labels: &Labels, values: &Histogram) {
        let bucket = |(bound, count)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        };
        let (mut metric, mut histogram) = (Metric::from_label(labels.0.clone()), proto::Histogram::default());
        histogram.set_bucket(values.buckets().map(bucket).collect());
        histogram.set_sample_count(values.count());
        histogram.set_sample_sum(values.sum);
        metric.set_histogram(histogram);
        self.push(name, help, MetricType::HISTOGRAM, metric);
    }

    /// What the process uses tells of all tenants' work, so it is for admins.
    pub(super) fn add_process(&mut self, is_admin: bool) {
        let none = Labels::default();
        self.add("build_info", "The version, as a label.", &none.with("version", env!("CARGO_PKG_VERSION")), 1.0);
        if !is_admin {
            return;
        }
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let seconds = cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9;
        self.add("process_cpu_seconds_total", "CPU time of the whole process.", &none, seconds);
        // Only Linux has it.
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        for (name, help, field, unit) in [
            ("process_resident_memory_bytes", "Resident memory of the whole process.", "\nVmRSS:", 1024.0),
            ("process_threads", "Threads of the process.", "\nThreads:", 1.0),
        ] {
            let number = status.split_once(field).and_then(|it| it.1.split_whitespace().next()?.parse::<f64>().ok());
            number.into_iter().for_each(|number| self.add(name, help, &none, number * unit));
        }
    }

    fn push(&mut self, name: &'static str, help: &str, kind: MetricType, metric: Metric) {
        let new = || {
            let mut family = MetricFamily::default();
            family.set_name(format!("tidemill_{name}"));
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        };
        self.0.entry(name).or_insert_with(new).mut_metric().push(metric);
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        let text = TextEncoder.encode_to_string(&Vec::from_iter(self.0.into_values()));
        ([(CONTENT_TYPE, TEXT_FORMAT)], text.expect("each family has a name and a series")).into_response()
    }
}
