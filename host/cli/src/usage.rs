//! `tidemill usage`.

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::Value;

use crate::args::Server;

/// Each heading, and the member of the answer that it shows.
const COLUMNS: [(&str, &str); 11] = [
    ("TENANT", "tenant"),
    ("JOBS", "jobs"),
    ("SLOTS", "slots"),
    ("CPU-SECONDS", "cpu-seconds"),
    ("MEMORY", "memory-bytes"),
    ("PEAK", "peak-memory-bytes"),
    ("READ", "bytes-read"),
    ("EXCHANGED", "bytes-exchanged"),
    ("WRITTEN", "bytes-written"),
    ("PACKAGES", "package-bytes"),
    ("CHECKPOINTS", "checkpoint-bytes"),
];

pub async fn show(server: &Server) -> Result<()> {
    let usage = server.connect()?.call("/usage", None).await?;
    let mut rows = vec![COLUMNS.map(|(heading, _)| heading.to_owned())];
    rows.extend(
        usage["tenants"].as_array().into_iter().flatten().map(|it| COLUMNS.map(|(_, key)| cell(key, &it[key]))),
    );
    let widths: [usize; COLUMNS.len()] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].len()).max().unwrap_or(0));
    let line = |[name, figures @ ..]: &[String; COLUMNS.len()]| {
        let figures: String =
            figures.iter().zip(&widths[1..]).map(|(figure, &width)| format!("  {figure:>width$}")).collect();
        format!("{name:<0$}{figures}\n", widths[0])
    };
    server.format.report(&rows.iter().map(line).collect::<String>(), &usage)
}

fn cell(key: &str, value: &Value) -> String {
    match (value.as_str(), value.as_u64(), value.as_f64()) {
        (Some(name), ..) => name.into(),
        (_, Some(bytes), _) if key.contains("bytes") => HumanBytes(bytes).to_string(),
        (_, Some(count), _) => count.to_string(),
        (.., Some(seconds)) => format!("{seconds:.1}"),
        _ => "-".into(),
    }
}
