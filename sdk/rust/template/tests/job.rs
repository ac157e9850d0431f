use serde_json::{Value, json};
use tidemill::testing::{Error, TestJob};

#[test]
fn a_click_that_is_a_little_out_of_order_counts_in_its_own_minute() -> Result<(), Error> {
    let clicks = ["2026-01-01T12:00:05Z", "2026-01-01T12:01:02Z", "2026-01-01T12:00:59Z"];
    let outputs = TestJob::new()
        .args(["--input", "replaced.csv"])
        .input("clicks", clicks.map(|at| json!({"user": "lin", "at": at})))
        .capture("activity")
        .run()?;

    assert_eq!(
        outputs.records::<Value>("activity")?,
        [
            json!({"user": "lin", "minute": "2026-01-01T12:00:00Z", "clicks": 2}),
            json!({"user": "lin", "minute": "2026-01-01T12:01:00Z", "clicks": 1}),
        ]
    );
    Ok(())
}
