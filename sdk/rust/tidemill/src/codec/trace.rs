//! Describes a Rust type to the host, by probing its `Deserialize` implementation.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::probe::{self, Answer, Move, Question, Shape, Stop};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Type {
    Bool,
    Int { bits: u8, signed: bool },
    Float,
    String,
    Bytes,
    Timestamp,
    Enum(&'static [&'static str]),
    Any,
    Optional(Box<Type>),
    List(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Record(Vec<Field>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub name: &'static str,
    #[serde(rename = "type")]
    pub value: Type,
    pub aliases: Vec<&'static str>,
    /// Also set when that cannot be found out: the type itself then refuses a record without the field.
    pub default: bool,
}

impl Type {
    fn is_exact(&self) -> bool {
        match self {
            Self::Any => false,
            Self::Optional(inner) | Self::List(inner) | Self::Map(inner) => inner.is_exact(),
            Self::Tuple(members) => members.iter().all(Self::is_exact),
            Self::Record(fields) => fields.iter().all(|field| field.value.is_exact()),
            _ => true,
        }
    }
}

pub fn type_of<T: DeserializeOwned>() -> Type {
    trace(probe::ask::<T>).0
}

/// A value with every part present, if the type has no `Any` in it and accepts one.
pub fn sample<T: DeserializeOwned>() -> Option<T> {
    let (traced, sample) = trace(probe::ask::<T>);
    T::deserialize(sample.filter(|_| traced.is_exact())?).ok()
}

/// As [`sample`], but what is `Any` in it may be absent.
pub fn loose_sample<T: DeserializeOwned>() -> Option<T> {
    T::deserialize(trace(probe::ask::<T>).1?).ok()
}

/// Offered in turn to types that parse a string.
const STRINGS: [&str; 9] = [
    "1",
    "2001-01-01T01:01:01Z",
    "2001-01-01T01:01:01",
    "2001-01-01",
    "01:01:01",
    "01010101-0101-4101-8101-010101010101",
    "192.0.2.1",
    "192.0.2.1:1",
    "a://b",
];

/// Generic types can nest without ever repeating a name.
const MAX_DEPTH: usize = 32;

type Ask = fn(&[Move], &Question) -> Option<Answer>;

/// A type, and a sample that it accepts.
type Traced = (Type, Option<Value>);

fn trace(ask: Ask) -> Traced {
    Tracer { ask, path: Vec::new(), ancestors: Vec::new() }.here()
}

struct Tracer {
    ask: Ask,
    path: Vec<Move>,
    ancestors: Vec<&'static str>,
}

impl Tracer {
    fn ask(&self, question: Question) -> Option<Answer> {
        (self.ask)(&self.path, &question)
    }

    fn accepts(&self, sample: &Value) -> bool {
        matches!(self.ask(Question::Accepts(sample)), Some(Answer::Accepted))
    }

    fn at(&mut self, step: Move) -> Traced {
        self.path.push(step);
        let traced = self.here();
        self.path.pop();
        traced
    }

    fn here(&mut self) -> Traced {
        let Some(Answer::Shape { shape, optional, rust_type }) = self.ask(Question::Shape) else {
            return self.leaf(Type::Any);
        };
        if self.ancestors.contains(&rust_type) || self.ancestors.len() == MAX_DEPTH {
            return self.leaf(Type::Any);
        }
        self.ancestors.push(rust_type);
        let traced = self.shaped(shape);
        self.ancestors.pop();
        let (traced, sample) = traced.unwrap_or_else(|| self.leaf(Type::Any));
        (if optional { Type::Optional(Box::new(traced)) } else { traced }, sample)
    }

    /// `None` if only `Any` can describe it.
    fn shaped(&mut self, shape: Shape) -> Option<Traced> {
        match shape {
            Shape::Leaf(leaf) => Some(self.leaf(leaf)),
            Shape::List => {
                let (element, sample) = self.at(Move::Element(Vec::new()));
                Some((Type::List(Box::new(element)), sample.map(|sample| json!([sample]))))
            }
            Shape::Map => {
                let (Type::String | Type::Enum(_), Some(Value::String(key))) = self.at(Move::Key) else { return None };
                let (value, sample) = self.at(Move::Value(key.clone()));
                Some((Type::Map(Box::new(value)), sample.map(|sample| json!({key: sample}))))
            }
            Shape::Tuple(length) => {
                let (mut members, mut samples) = (Vec::new(), Vec::new());
                for _ in 0..length {
                    let (member, sample) = self.at(Move::Element(samples.clone()));
                    members.push(member);
                    samples.push(sample?);
                }
                Some((Type::Tuple(members), Some(samples.into())))
            }
            Shape::Enum(names) if names.iter().all(|name| self.accepts(&json!(name))) => {
                let takes_other_names = self.accepts(&json!("\0"));
                Some((if takes_other_names { Type::String } else { Type::Enum(names) }, Some(json!(names.first()?))))
            }
            Shape::Enum(_) => None,
            Shape::Struct(names) => Some(self.record(names)),
        }
    }

    fn leaf(&self, leaf: Type) -> Traced {
        // A type that holds only itself reads anything but null for ever.
        let null = (leaf == Type::Any).then_some(Value::Null);
        let others = [json!(1), json!(0), json!(true), json!([]), json!({})];
        let mut samples = null.into_iter().chain(STRINGS.map(Value::from)).chain(others);
        let sample = samples.find(|sample| self.accepts(sample));
        (leaf, sample)
    }

    fn record(&mut self, names: &[&'static str]) -> Traced {
        let identity = |name| match self.ask(Question::Identify(name)) {
            Some(Answer::Identity(identity)) => Some(identity),
            _ => None,
        };
        let names: Vec<_> = names.iter().map(|&name| (name, identity(name))).collect();
        let (mut fields, mut samples) = (Vec::new(), Some(Vec::new()));
        for spellings in names.chunk_by(|a, b| a.1.is_some() && a.1 == b.1) {
            let first = spellings[0].0;
            let (value, sample) = self.at(Move::Value(first.into()));
            let name = match sample.as_ref().and_then(|sample| self.ask(Question::Twice(first, sample))) {
                Some(Answer::Stopped(Stop::Duplicate(name))) => name,
                _ => first,
            };
            let aliases = spellings.iter().map(|spelling| spelling.0).filter(|&alias| alias != name).collect();
            let shortened = samples.as_ref().and_then(|earlier: &Vec<Value>| self.ask(Question::Prefix(earlier)));
            let required = matches!(shortened, Some(Answer::Stopped(Stop::TooFew(at))) if at == fields.len());
            fields.push(Field { name, value, aliases, default: !required });
            samples = samples.zip(sample).map(|(earlier, sample)| [earlier, vec![sample]].concat());
        }
        let sample = samples.map(|samples| fields.iter().map(|field| field.name).zip(samples).collect());
        (Type::Record(fields), sample)
    }
}

#[cfg(test)]
#[allow(dead_code)]
mod tests {
    use std::collections::HashMap;

    use serde::{Deserialize, Deserializer};

    use super::*;
    use crate::Timestamp;

    fn traced<T: DeserializeOwned>() -> Value {
        json!(type_of::<T>())
    }

    fn field(name: &str, value: Value, aliases: &[&str], default: bool) -> Value {
        json!({"name": name, "type": value, "aliases": aliases, "default": default})
    }

    #[test]
    fn containers_nest() {
        #[derive(Deserialize)]
        enum Side {
            Left,
            Right,
        }
        assert_eq!(
            traced::<(Option<Timestamp>, Vec<u8>, HashMap<String, f32>, Side, std::net::Ipv4Addr)>(),
            json!({"tuple": [{"optional": "timestamp"}, {"list": {"int": {"bits": 8, "signed": false}}},
                {"map": "float"}, {"enum": ["Left", "Right"]}, "string"]})
        );
    }

    #[test]
    fn aliases_and_defaults_are_found() {
        #[derive(Deserialize)]
        struct Row {
            #[serde(alias = "a", alias = "z")]
            name: String,
            #[serde(default)]
            note: Option<String>,
            #[serde(skip)]
            cache: u8,
            seen: Option<bool>,
        }
        let fields = [
            field("name", json!("string"), &["a", "z"], false),
            field("note", json!({"optional": "string"}), &[], true),
            field("seen", json!({"optional": "bool"}), &[], false),
        ];
        assert_eq!(traced::<Row>(), json!({"record": fields}));
    }

    #[test]
    fn a_field_that_refuses_every_sample_hides_no_other() {
        fn picky<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
            String::deserialize(deserializer).and(Err(serde::de::Error::custom("no")))
        }
        #[derive(Deserialize)]
        struct Row {
            #[serde(deserialize_with = "picky", alias = "key")]
            id: String,
            at: Timestamp,
        }
        let fields = [field("id", json!("string"), &["key"], false), field("at", json!("timestamp"), &[], true)];
        assert_eq!(traced::<Row>(), json!({"record": fields}));
        assert!(sample::<Row>().is_none());
    }

    #[test]
    fn what_cannot_be_described_is_any() {
        #[derive(Deserialize)]
        struct Tree {
            children: Vec<Tree>,
        }
        #[derive(Deserialize)]
        struct Chain(Option<Box<Chain>>);
        #[derive(Deserialize)]
        enum Figure {
            Point,
            Circle(f64),
        }
        #[derive(Deserialize)]
        struct Flat {
            #[serde(flatten)]
            rest: Tree,
        }
        assert_eq!(traced::<Tree>(), json!({"record": [field("children", json!({"list": "any"}), &[], false)]}));
        assert_eq!(traced::<Chain>(), json!({"optional": "any"}));
        assert_eq!([traced::<Figure>(), traced::<Flat>(), traced::<Value>(), traced::<HashMap<u8, u8>>()], ["any"; 4]);
    }
}
