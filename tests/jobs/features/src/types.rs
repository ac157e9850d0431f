use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidemill::{EndOfInput, Env, Record, SideOutput, Stdin, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sparse {
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<u8>,
    address: Ipv4Addr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    at: Timestamp,
    #[serde(flatten)]
    rest: Sparse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Time { at: Timestamp },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Empty,
    Leaf(u128),
    Fork { children: Vec<Tree> },
}

/// Sends the values through a shuffle and then through a window's stored rows.
fn survive<T: Record + PartialEq + Debug>(env: &Env, name: &'static str, values: Vec<T>) {
    let shuffled = env.from_iter(values.clone()).rebalance().map(|value| value).parallelism(1);
    let stored = shuffled.key_by(|_| ()).window(EndOfInput).process(move |(), _, rows, context| {
        assert_eq!(rows.collect::<Vec<_>>(), values);
        context.emit(name.to_owned());
    });
    stored.print();
}

pub fn awkward(env: &Env) {
    let sparse = |first| Sparse { first, address: Ipv4Addr::new(192, 0, 2, 7) };
    let at = Timestamp::from_millis(-1);
    survive(env, "skipped fields", vec![sparse(Some(1)), sparse(None)]);
    let rest = (
        Flat { at: Timestamp::MAX, rest: sparse(None) },
        [Untagged::Number(3), Untagged::Time { at }],
        Tree::Fork { children: vec![Tree::Empty, Tree::Leaf(u128::MAX)] },
        json!({"a": [1, null, 2.5]}),
        BTreeMap::from([((1_u8, 'x'), f64::INFINITY)]),
    );
    survive(env, "self-describing", vec![rest]);
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    #[serde(alias = "ip")]
    address: Ipv4Addr,
    at: Timestamp,
    #[serde(default = "seven")]
    level: u8,
    kind: Kind,
    place: Option<Place>,
    tags: Vec<Vec<String>>,
    counts: BTreeMap<String, Option<u64>>,
    tree: Tree,
    extra: Value,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Open,
    Close,
}

#[derive(Clone, Serialize, Deserialize)]
struct Place {
    indoors: bool,
    position: (f32, i16),
}

fn seven() -> u8 {
    7
}

pub fn typed_source(env: &Env) {
    let bad = SideOutput::new("bad");
    let events = env.read(Stdin::json_lines::<Event>().dead_letters_to(bad));
    events.print();
    events.side_output(bad).map(|bad| format!("line {}, {:?}: {}", bad.line, bad.field, bad.error)).print();
}
