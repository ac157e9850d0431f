//! Hostile values, and agreement with the Avro library. tests/e2e/formats has the registry and other writers.

use serde_json::{Value, json};

use super::*;

fn push(schema: &Value, of: Value, bytes: &[u8]) -> std::result::Result<Columns, String> {
    let job = Schema::new(&serde_json::from_value(of).unwrap()).unwrap();
    let mut columns = job.columns();
    let ceiling = Ceiling::new(&columns, 1 << 20);
    let resolved = Resolved::new(Shapes::parse(&schema.to_string(), &[], false)?, 1, &job.root);
    resolved.and_then(|it| it.push(&job.root, bytes, &mut columns, ceiling)).map_err(|flaw| flaw.to_string())?;
    Ok(columns)
}

fn as_json(schema: &Value, bytes: &[u8]) -> std::result::Result<Value, String> {
    let mut frame = Vec::new();
    push(schema, json!("any"), bytes)?.take_frame(&mut frame, 0);
    Ok(serde_json::from_slice(tidemill_frame::read::<2>(&frame).unwrap()[1]).unwrap())
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, of)| json!({"name": name, "type": of})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn job_record(fields: &[(&str, Value)]) -> Value {
    json!({"record": record("", fields)["fields"]})
}

#[test]
fn what_is_written_is_read_back_and_damage_does_no_harm() {
    let pair = json!({"tuple": [{"enum": ["a", "b"]}, {"optional": "date"}]});
    let of = job_record(&[
        ("at", json!("timestamp")),
        ("pairs", json!({"list": pair})),
        ("sums", json!({"map": "decimal"})),
    ]);
    let record: Type = serde_json::from_value(of.clone()).unwrap();
    let text = derive::schema(&record, "a.B", &Default::default()).unwrap();
    let value =
        br#"{"at": "1969-12-31T23:59:59.5Z", "pairs": [["b", "2024-02-29"], ["a", null]], "sums": {"x": -1.25}}"#;
    let (put, mut bytes) = (Put::new(&Shapes::parse(&text, &[], true).unwrap(), &record).unwrap(), Vec::new());
    put.write(&ValueReader::new(record, Codec::Json).read(value).unwrap(), &mut bytes).unwrap();

    let schema = serde_json::from_str(&text).unwrap();
    let pairs = json!([{"_1": "b", "_2": "2024-02-29"}, {"_1": "a", "_2": null}]);
    assert_eq!(
        as_json(&schema, &bytes),
        Ok(json!({"at": "1969-12-31T23:59:59.5Z", "pairs": pairs, "sums": {"x": -1.25}}))
    );
    assert!(push(&schema, of.clone(), &bytes).is_ok());
    for at in 0..bytes.len() {
        assert!(push(&schema, of.clone(), &bytes[..at]).is_err());
        for flip in [1, 0x80, 0xff] {
            let mut damaged = bytes.clone();
            damaged[at] ^= flip;
            _ = (push(&schema, of.clone(), &damaged), as_json(&schema, &damaged));
        }
    }
}

#[test]
fn blocks_may_give_their_size() {
    assert_eq!(as_json(&json!({"type": "array", "items": "int"}), &[3, 4, 2, 4, 2, 6, 0]), Ok(json!([1, 2, 3])));
}

#[test]
fn a_short_value_cannot_take_long_or_much() {
    let endless = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0];
    let nulls = record("R", &[("a", json!({"type": "array", "items": "null"}))]);
    let wide = json!({"list": {"optional": {"tuple": vec![json!("float"); 100]}}});
    assert!(push(&nulls, job_record(&[]), &endless).err().unwrap().contains("too many empty parts"));
    assert!(push(&nulls, job_record(&[("a", wide)]), &endless).err().unwrap().contains("Raise max-record-bytes"));

    let chain = record("R", &[("next", json!(["null", "R"]))]);
    assert_eq!(as_json(&chain, &[2, 0]), Ok(json!({"next": {"next": null}})));
    assert!(as_json(&chain, &[2; 100_000]).unwrap_err().contains("nested over 200 deep"));
}

#[test]
fn a_schema_cannot_take_long_to_resolve() {
    let both = json!(["null", "A", "B"]);
    let schema = record("A", &[("a", json!(["null", "A", record("B", &[("a", both)])]))]);
    let of = (0..30).fold(json!("any"), |inner, _| job_record(&[("a", inner)]));
    assert!(push(&schema, of, &[0]).err().unwrap().contains("over 50000 steps"));
}

#[test]
fn a_writers_wrong_default_is_of_no_account() {
    let schema = json!({"type": "record", "name": "R", "fields": [{"name": "a", "type": "int", "default": "none"}]});
    assert_eq!(as_json(&schema, &[2]), Ok(json!({"a": 1})));
}
