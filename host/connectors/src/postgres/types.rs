//! Which of a job's types go with which of the server's.

use tidemill_graph::plan::Type;
use tokio_postgres::types::{Kind, Type as Sql};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Read,
    Write,
}

pub(super) fn required(of: &Type) -> &Type {
    if let Type::Optional(inner) = of { required(inner) } else { of }
}

pub(super) fn base(column: &Sql) -> &Sql {
    if let Kind::Domain(inner) = column.kind() { base(inner) } else { column }
}

pub(super) fn is_json(column: &Sql) -> bool {
    [Sql::JSON, Sql::JSONB].contains(base(column))
}

/// How Rust describes a `Vec<u8>`.
pub(super) fn is_list_of_bytes(of: &Type) -> bool {
    matches!(required(of), Type::List(element) if **element == Type::Int { bits: 8, signed: false })
}

/// The error is the rest of a sentence whose subject is the field.
pub(super) fn check(field: &Type, column: &Sql, direction: Direction) -> Result<(), String> {
    let is_bytes = *required(field) == Type::Bytes || is_list_of_bytes(field);
    if fits(field, column, direction) || (is_bytes && *base(column) == Sql::BYTEA) {
        return Ok(());
    }
    let column = match column.kind() {
        Kind::Array(element) => format!("{element}[]"),
        _ => column.to_string(),
    };
    Err(format!("is {}, and its column has the type {column}", describe(field)))
}

fn fits(field: &Type, column: &Sql, direction: Direction) -> bool {
    let column = base(column);
    let is_integer = [Sql::INT2, Sql::INT4, Sql::INT8, Sql::OID].contains(column);
    let is_float = [Sql::FLOAT4, Sql::FLOAT8].contains(column);
    match (required(field), column.kind()) {
        (Type::Any, _) => true,
        _ if is_json(column) => true,
        (Type::List(element), Kind::Array(of)) => fits(element, of, direction) || fits(element, column, direction),
        (Type::Tuple(members), Kind::Array(of)) => members.iter().all(|member| fits(member, of, direction)),
        (Type::Record(_), Kind::Composite(_)) => true,
        (_, Kind::Array(_) | Kind::Composite(_)) => false,
        (Type::Bool, _) => *column == Sql::BOOL,
        (Type::Int { .. }, _) => is_integer || *column == Sql::NUMERIC || (is_float && direction == Direction::Write),
        (Type::Float | Type::Decimal, _) => {
            is_float || *column == Sql::NUMERIC || (is_integer && direction == Direction::Read)
        }
        (Type::Timestamp, _) => [Sql::TIMESTAMP, Sql::TIMESTAMPTZ].contains(column),
        (Type::Date, _) => *column == Sql::DATE,
        // A language's own types for UUIDs, addresses, times and decimals are often described as strings.
        (Type::String | Type::Enum(_), _) => !is_integer && !is_float && ![Sql::BOOL, Sql::BYTEA].contains(column),
        _ => false,
    }
}

fn describe(of: &Type) -> String {
    match of {
        Type::Optional(inner) => return describe(inner),
        Type::List(element) => return format!("a list in which each element is {}", describe(element)),
        Type::Bool => "a boolean",
        Type::Int { .. } => "an integer",
        Type::Float => "a float",
        Type::Decimal => "a decimal",
        Type::String | Type::Enum(_) => "a string",
        Type::Bytes => "bytes",
        Type::Timestamp => "a timestamp",
        Type::Date => "a date",
        Type::Any => "any value",
        Type::Map(_) => "a map",
        Type::Tuple(_) => "a tuple",
        Type::Record(_) => "a record",
    }
    .into()
}
