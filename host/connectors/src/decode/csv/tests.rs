//! Reading many rows at once against reading one at a time.

use serde_json::json;

use super::*;

/// What each line came to, the columns, and how many rows were taken together.
fn read(text: &[u8], together: bool) -> (Vec<String>, Vec<Vec<u8>>, usize) {
    let record = json!({"record": [
        {"name": "small", "type": {"int": {"bits": 32}}},
        {"name": "big", "type": {"int": {"signed": false}}, "default": true},
        {"name": "at", "type": {"optional": "timestamp"}},
        {"name": "kind", "type": {"enum": ["a", "bb", "a name that is long"]}, "default": true},
        {"name": "absent", "type": {"optional": "bool"}},
        {"name": "ratio", "type": "float"},
        {"name": "text", "type": {"optional": "string"}, "default": true}]});
    let schema = Arc::new(Schema::new(&serde_json::from_value(record).unwrap()).unwrap());
    let mut csv = Csv::new(Options::new(schema.clone(), None, None).unwrap(), None).unwrap();
    let mut text = &text[csv.preamble(text, true).unwrap().unwrap().next..];
    let (mut columns, mut outcomes, mut good, mut at_once) = (schema.columns(), Vec::new(), 0, 0);
    while !text.is_empty() {
        if together {
            csv.decode_many(text, 1 + good % 300, &mut columns, |length| {
                (text, good, at_once) = (&text[length + 1..], good + 1, at_once + 1);
                outcomes.push(format!("a record of {length}"));
            });
            schema.root.truncate(&mut columns, good);
        }
        let Framed::Record(span) = csv.frame(text, true) else { panic!("every row has an end") };
        outcomes.push(match csv.decode(&text[..span.length], &mut columns) {
            Ok(Decoded::Record) => (good += 1, format!("a record of {}", span.length)).1,
            Ok(Decoded::Nothing) => "nothing".into(),
            Err(flaw) => flaw.to_string(),
        });
        schema.root.truncate(&mut columns, good);
        text = &text[span.next..];
    }
    (outcomes, columns.slices().map(Vec::from).collect(), at_once)
}

#[test]
fn many_rows_at_once_give_what_each_gives_alone() {
    const HEADER: &str = "small,unread,big,at,kind,ratio,text";
    const ODD: [&str; 16] = [
        "",
        " ",
        "-",
        "-0",
        "+1",
        " 7",
        "7.0",
        "1x",
        "99999999999",
        "-5",
        "18446744073709551615",
        "\"a,b\"",
        "a name that is long",
        "b",
        "TEXT",
        "é",
    ];
    for (seed, rarity) in [(1, 30), (2, 300), (3, 5_000)] {
        let (mut random, mut text) = (fastrand::Rng::with_seed(seed), format!("{HEADER}\n"));
        for _ in 0..4_000 {
            let times = ["", "1436918390004", "2024-01-31T09:30:00.25Z"];
            let mut cells = vec![
                (random.i32(..) >> random.u8(..32)).to_string(),
                "x".repeat(random.usize(..100)),
                (random.u64(..) >> random.u8(11..64)).to_string(),
                random.choice(times).unwrap().into(),
                random.choice(["", "a", "bb"]).unwrap().into(),
                random.f32().to_string(),
                "y".repeat(random.usize(..20)),
            ];
            for cell in &mut cells {
                if random.u16(..rarity) == 0 {
                    *cell = random.choice(ODD).unwrap().into();
                }
            }
            text += &match random.u16(..rarity * 2) {
                0 => random.choice([HEADER, "", ",,,,,,", " , ,,,,,"]).unwrap().to_owned(),
                1 => cells[1..].join(","),
                2 => cells.join(",") + random.choice([",", ",z", "\r"]).unwrap(),
                _ => cells.join(","),
            };
            text.push('\n');
        }
        let ((outcomes, columns, _), together) = (read(text.as_bytes(), false), read(text.as_bytes(), true));
        assert_eq!(together.0, outcomes);
        assert!(together.1 == columns, "seed {seed}");
        assert!(together.2 > 2_000, "{} rows at once", together.2);
    }
}
