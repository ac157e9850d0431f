//! The Avro schema that a sink's record type gives.

use std::collections::HashSet;

use serde_json::{Value, json};
use tidemill_graph::plan::{Decimals, Digits, Type};

use crate::bad_record::shown;
use crate::encode::decimal::{member_name, path_of};
use crate::encode::is_nullable;

const RULE: &str = "Use only letters, digits and _, and start with no digit";

pub fn schema(record: &Type, name: &str, decimals: &Decimals) -> Result<String, String> {
    if !name.split('.').all(is_name) {
        return Err(format!("Avro does not allow the record name {}. {RULE}", shown(name)));
    }
    Deriver { root: name, decimals, names: HashSet::new() }.schema(record, "").map(|schema| schema.to_string())
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

struct Deriver<'a> {
    root: &'a str,
    decimals: &'a Decimals,
    names: HashSet<String>,
}

impl Deriver<'_> {
    /// It follows the path, so that it stays the same when other fields come and go.
    fn name(&mut self, path: &str) -> String {
        let mut name =
            if path.is_empty() { self.root.into() } else { format!("{}_{}", self.root, path.replace('.', "_")) };
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    fn schema(&mut self, of: &Type, path: &str) -> Result<Value, String> {
        Ok(match of {
            Type::Optional(inner) if is_nullable(inner) => self.schema(inner, path)?,
            Type::Optional(inner) => json!(["null", self.schema(inner, path)?]),
            Type::Any => json!(["null", "string"]),
            Type::Bool => json!("boolean"),
            Type::Int { bits: ..32, .. } | Type::Int { bits: 32, signed: true } => json!("int"),
            Type::Int { .. } => json!("long"),
            Type::Float => json!("double"),
            Type::Decimal => {
                let Digits { precision, scale } = self.decimals.get(path).copied().unwrap_or_default();
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Type::Enum(symbols) if symbols.iter().all(|symbol| is_name(symbol)) => {
                json!({"type": "enum", "name": self.name(path), "symbols": symbols})
            }
            Type::String | Type::Enum(_) => json!("string"),
            Type::Bytes => json!("bytes"),
            Type::Timestamp => json!({"type": "long", "logicalType": "timestamp-micros"}),
            Type::Date => json!({"type": "int", "logicalType": "date"}),
            Type::List(element) => json!({"type": "array", "items": self.schema(element, path)?}),
            Type::Map(value) => json!({"type": "map", "values": self.schema(value, path)?}),
            Type::Tuple(members) => {
                self.record(members.iter().enumerate().map(|(at, it)| (member_name(at), it)), path)?
            }
            Type::Record(fields) => self.record(fields.iter().map(|field| (field.name.clone(), &field.value)), path)?,
        })
    }

    fn record<'t>(&mut self, members: impl Iterator<Item = (String, &'t Type)>, path: &str) -> Result<Value, String> {
        let (name, mut fields) = (self.name(path), Vec::new());
        for (name, of) in members {
            let path = path_of(path, &name);
            if !is_name(&name) {
                return Err(format!("Avro does not allow the field name {}. {RULE}", shown(path)));
            }
            let mut field = json!({"name": name, "type": self.schema(of, &path)?});
            if is_nullable(of) {
                field["default"] = Value::Null;
            }
            fields.push(field);
        }
        Ok(json!({"type": "record", "name": name, "fields": fields}))
    }
}
