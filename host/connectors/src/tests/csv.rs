use super::*;

fn flight() -> Value {
    json!({"record": [
        {"name": "origin", "type": "string", "aliases": ["from"]},
        {"name": "dep_delay", "type": {"optional": int()}},
        {"name": "miles", "type": "float"},
    ]})
}

fn csv(of: &Value, contents: impl AsRef<[u8]>) -> Result<Outcome> {
    read_bytes(json!({"csv": {}}), of, contents)
}

/// One cell, read as this type.
fn cell(of: Value, text: &str) -> Outcome {
    csv(&of, format!("value\n\"{}\"\n", text.replace('"', "\"\""))).unwrap()
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let clean = "origin,dep_delay,miles\nEWR,2,1.5\nJFK,,20\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect();
    let texts = [
        clean,
        &format!("\u{feff}{clean}"),
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &clean.replace('\n', "\r\r\n"),
        clean.trim_end(),
        &clean.replace(',', ";"),
        &clean.replace(',', "\t"),
        &clean.replace(',', "|"),
        &clean.replace(',', ", "),
        &clean.replace('\n', ",\n"),
        &format!("sep=:\n{}", clean.replace(',', ":")),
        &format!("Departures, 2013\n\n# made by hand, for us, today\n{clean}"),
        &format!("Departures,,\n,,\n{clean}"),
        "\n\norigin,dep_delay,miles\n\nEWR,2,1.5\n,,\n  \n\"\",\"\",\"\"\nJFK,,20,,\n\n",
        "\"origin\",\"dep_delay\",\"miles\"\n\"EWR\",\"2\",\"1.5\"\n\"JFK\",\"\",\"20\"",
        "miles,note,dep_delay,origin\n1.5,\"a,\n\"\"b\"\"\",2,EWR\n20,5\" nail,,JFK\n",
        ",FROM,Dep Delay , Miles\n0,EWR, +2 ,1.50\n1,JFK, ,2e1\n",
        "Origin,dep-delay,miles\nEWR,2.0,1.5\n\u{feff}\"origin\",\"DepDelay\",\"miles\"\nJFK,,20\n",
        "origin;a,b,c,d,e;dep_delay;miles\nEWR;1,2;2;1.5\nJFK;;;20\n",
    ];
    let expected =
        json!([{"origin": "EWR", "dep_delay": 2, "miles": 1.5}, {"origin": "JFK", "dep_delay": null, "miles": 20.0}]);
    for bytes in texts.map(Vec::from).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        let outcome = csv(&flight(), &bytes).map(Outcome::clean).map_err(|error| error.to_string());
        assert_eq!(outcome, Ok(expected.clone()), "{}", bytes.escape_ascii());
    }
    for empty in ["", "\n\n", "origin,dep_delay,miles"] {
        assert_eq!(csv(&flight(), empty).unwrap().clean(), json!([]));
    }
}

#[test]
fn a_bad_row_is_named_and_costs_no_other() {
    for (row, complaint) in [
        (&b"LGA,soon,1"[..], "line 4, field dep_delay: expected an integer, found \"soon\""),
        (b"LGA,1,", "field miles: expected a number, found nothing"),
        (b"LGA,1,\"1,5\"", "not a decimal comma"),
        (b"LGA,1.000,1", "no thousands separator"),
        (b"LGA,1 000,1", "no thousands separator"),
        (b"LGA,NA,1", "Leave a missing value empty"),
        (b"LGA,1", "field miles: the row has 2 fields, but the header has 3"),
        (b"LGA,1,1,5", "line 4: the row has 4 fields, but the header has 3"),
        (b"\"LGA,1,1", "line 4: a quote is not closed"),
        (b"\"L\"GA,1,1", "line 4: text follows a closing quote"),
        (b"Z\xfcrich,1,1", "Save the file as UTF-8"),
    ] {
        for last in ["JFK,3,1\n", "\"JFK\",3,1"] {
            let outcome =
                csv(&flight(), [b"origin,dep_delay,miles\n\"E\nWR\",2,1\n", row, b"\n", last.as_bytes()].concat());
            let outcome = outcome.unwrap();
            assert_says(outcome.complaint(), complaint);
            assert_eq!(outcome.bad[0].raw, String::from_utf8_lossy(row));
            assert_eq!(outcome.lines, [2, 5]);
            assert_eq!(outcome.rows[1], json!({"origin": "JFK", "dep_delay": 3, "miles": 1.0}));
        }
    }
}

#[test]
fn a_wrong_header_fails_the_source() {
    for (contents, message) in [
        ("origin;dep_delay;km\nEWR;1;2\n", "lacks the column \"miles\". It has \"origin\", \"dep_delay\", \"km\""),
        ("EWR,1,2\n", "set header to false"),
        ("EWR,1,2\nJFK,1,2\norigin,dep_delay,miles\n", "It has \"EWR\", \"1\", \"2\""),
        ("origin,miles,Origin\n", "columns 1 (\"origin\") and 3 (\"Origin\") both match the field origin"),
        ("o\0r\0i\0g\0i\0n\0", "Save it as CSV in UTF-8"),
        (&"x".repeat(2 << 20), "where the header should be"),
    ] {
        assert_says(csv(&flight(), contents).unwrap_err(), message);
    }
    assert_says(csv(&json!("any"), "a,b;c\n").unwrap_err(), "more than one delimiter");
    assert_says(csv(&json!("any"), "a,a\n").unwrap_err(), "\"a\" twice");
    assert_says(csv(&json!("string"), "a,b\n").unwrap_err(), "the header has 2");
}

#[test]
fn rows_fill_every_shape_of_type() {
    let table = "a;b\n1;2\na;b\n3;4\n";
    assert_eq!(csv(&json!({"tuple": [int(), "string"]}), table).unwrap().clean(), json!([[1, "2"], [3, "4"]]));
    assert_eq!(csv(&json!({"list": int()}), table).unwrap().clean(), json!([[1, 2], [3, 4]]));
    assert_eq!(csv(&json!({"map": int()}), table).unwrap().clean(), json!([{"a": 1, "b": 2}, {"a": 3, "b": 4}]));
    assert_eq!(csv(&json!("any"), table).unwrap().clean(), json!([r#"{"a":"1","b":"2"}"#, r#"{"a":"3","b":"4"}"#]));
    assert_eq!(csv(&json!("string"), "word\nword\n\"\"\na;b\n").unwrap().clean(), json!(["word", "", "a;b"]));

    let headless = |of: Value| read_bytes(json!({"csv": {"header": false}}), &of, "1,2\n").unwrap().clean();
    assert_eq!(headless(record(&[("x", int()), ("y", int())])), json!([{"x": 1, "y": 2}]));
    assert_eq!(headless(json!("any")), json!([r#"["1","2"]"#]));

    let of = json!({"record": [
        {"name": "x", "type": int(), "default": true},
        {"name": "X", "type": {"list": int()}},
        {"name": "z", "type": {"optional": "string"}},
    ]});
    let rows = csv(&of, "X,x\n\"[1,2]\",\n[],7\n").unwrap().clean();
    assert_eq!(rows, json!([{"X": [1, 2], "z": null}, {"x": 7, "X": [], "z": null}]));
    assert_says(csv(&of, "X\n\"[1,true]\"").unwrap().complaint(), "field X[1]: expected an integer, found true");
}

#[test]
fn a_format_that_cannot_give_the_type_is_refused() {
    let refusal = |format, of| crate::source(&spec(Path::new("none"), format, &of), storage()).err().unwrap();
    assert_says(refusal(json!({"text": {}}), flight()), "one string a line");
    assert_says(refusal(json!({"csv": {"header": false}}), json!({"map": "string"})), "no keys");
    assert_says(refusal(json!({"csv": {"delimiter": "\""}}), flight()), "cannot be a CSV delimiter");
    assert_says(refusal(json!({"csv": {}}), json!({"int": {"bits": 0}})), "from 1 to 64 bits");
}

#[test]
fn times_are_read_only_in_forms_with_one_meaning() {
    let quarter_past_ten = 1_357_035_300_000_000_i64;
    for text in [
        "2013-01-01T10:15:00Z",
        "2013-01-01 10:15:00",
        "2013-01-01T10:15",
        "2013-01-01t10:15z",
        " 2013-01-01T05:15:00.000-05:00 ",
        "2013-01-01 11:15:00 +0100",
        "2013/01/01 10:15:00 UTC",
        "1357035300000",
    ] {
        assert_eq!(cell(json!("timestamp"), text).clean(), json!([quarter_past_ten]), "{text}");
    }
    assert_eq!(cell(json!("timestamp"), "1970-01-02").clean(), json!([86_400_000_000_i64]));
    assert_says(cell(json!("timestamp"), "01/02/2024 10:00").complaint(), "never guessed");
    assert_says(cell(json!("timestamp"), "1357035300000000").complaint(), "must be in milliseconds");
    for text in ["2013-02-30T10:15:00Z", "41275.43", "2013-01-01T10:15[Asia/Tokyo]", "2013-01-01 10:15 EST"] {
        assert_says(cell(json!("timestamp"), text).complaint(), "expected a timestamp");
    }
    assert_eq!(cell(json!("date"), "1969-12-31 00:00:00").clean(), json!([-1]));
    assert_eq!(cell(json!("date"), "2024-02-29").clean(), json!([19782]));
    assert_says(cell(json!("date"), "2024-02-29 10:00").complaint(), "expected a date");
}

#[test]
fn other_scalars() {
    assert_eq!(cell(int(), "\u{2212}4").clean(), json!([-4]));
    assert_eq!(cell(json!("bool"), "TRUE").clean(), json!([true]));
    assert_eq!(cell(json!("decimal"), " 0.10 ").clean(), json!(["0.10"]));
    assert_eq!(cell(json!("bytes"), "aGk=").clean(), json!(["hi"]));
    assert_eq!(cell(int(), "-9223372036854775808").clean(), json!([i64::MIN]));
    assert_says(cell(json!({"int": {"bits": 8}}), "128").complaint(), "128 is outside the range -128 to 127");
    assert_says(cell(json!("float"), "1e999").complaint(), "expected a number");
    assert_says(cell(json!({"enum": ["a", "b"]}), "c").complaint(), "expected one of \"a\", \"b\", found \"c\"");
    assert!(cell(int(), &"x".repeat(5000)).complaint().len() < 200);
}
