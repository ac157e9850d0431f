use super::*;

fn json_lines(of: &Value, contents: &str) -> Outcome {
    read_bytes(json!({"json-lines": {}}), of, contents).unwrap()
}

fn order() -> Value {
    let line = record(&[("sku", json!("string")), ("size", json!({"tuple": [int(), "float"]}))]);
    json!({"record": [
        {"name": "id", "type": {"int": {"signed": false}}, "aliases": ["key"]},
        {"name": "lines", "type": {"list": line}},
        {"name": "tags", "type": {"optional": {"map": "bool"}}},
        {"name": "price", "type": "decimal", "default": true},
        {"name": "at", "type": "timestamp", "default": true},
        {"name": "rest", "type": "any", "default": true},
    ]})
}

#[test]
fn nested_values_reach_their_columns() {
    let contents = r#"
{"rest": {"a": [1.10]}, "id": 18446744073709551615, "other": [{}], "lines": [{"size": [1, 2], "sku": "é\n"}], "at": 5}

{"k\u0065y": "7", "lines": [], "tags": {"x": true}, "price": 0.1000000000000000000001, "at": null}
"#;
    let expected = json!([
        {"id": u64::MAX, "lines": [{"sku": "é\n", "size": [1, 2.0]}], "tags": null, "at": 5000, "rest": "{\"a\": [1.10]}"},
        {"id": 7, "lines": [], "tags": {"x": true}, "price": "0.1000000000000000000001"},
    ]);
    assert_eq!(json_lines(&order(), contents).clean(), expected);
}

#[test]
fn a_bad_line_names_its_path_and_leaves_nothing_in_the_columns() {
    let good = r#"{"id": 1, "lines": [{"sku": "a", "size": [1, 2.5]}], "tags": {"t": false}}"#;
    for (line, complaint) in [
        (
            r#"{"id": 1, "lines": [{"sku": "b", "size": [1, 2]}, {"sku": 3}]}"#,
            "line 2, field lines[1].sku: expected a string",
        ),
        (r#"{"lines": [{"sku": "b", "size": [1]}]}"#, "field lines[0].size: expected 2 elements, found 1"),
        (r#"{"tags": {"a": true, "b": 1}}"#, "field tags.b: expected true or false"),
        (r#"{"lines": []}"#, "field id: it is missing"),
        (r#"{"id": 1, "key": 2}"#, "field id: it is given twice"),
        (r#"{"id": null}"#, "field id: expected an integer, found null"),
        (r#"{"id": 1.5}"#, "expected an integer, found the number 1.5"),
        (r#"{"id": -1}"#, "outside the range 0 to"),
        (r#"{"id": 18446744073709551616}"#, "outside the range 0 to"),
        (r#"{"id": 1, "lines": []} x"#, "not valid JSON: trailing characters at column 24"),
        (r#"{"id": 1,"#, "on one line"),
        ("[1]", "expected a JSON object, found an array. JSON Lines has one object a line"),
    ] {
        let outcome = json_lines(&order(), &format!("{good}\n{line}\n{good}"));
        assert_says(outcome.complaint(), complaint);
        assert_eq!(outcome.rows, vec![serde_json::from_str::<Value>(good).unwrap(); 2]);
    }
}

#[test]
fn an_integer_that_javascript_would_round_is_refused() {
    let outcome = json_lines(&json!({"int": {"bits": 54}}), "9007199254740991\n9007199254740993\n");
    assert_eq!(outcome.rows, [json!(9007199254740991_i64)]);
    assert_says(outcome.complaint(), "use bigint");
}

#[test]
fn deep_or_swelling_values_do_no_harm() {
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    assert_eq!(json_lines(&json!("any"), &deep).clean(), json!([deep]));

    let wide: Vec<_> =
        "abcdefghijklmnopqrst".split_inclusive(|_| true).map(|it| (it, json!({"optional": int()}))).collect();
    let swelling = format!("[{}{{}}]", "{},".repeat(300_000));
    assert_says(json_lines(&json!({"list": record(&wide)}), &swelling).complaint(), "once it is decoded");
}
