//! A request's JSON values, as the parameters of a query.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::BytesMut;
use serde_json::value::RawValue;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type as Sql, to_sql_checked};

use super::hex;
use super::rows::timestamp_text;
use super::types::{base, is_json};
use crate::decode::time;

/// A parameter in the text format, which the server parses as whatever type the query gives it.
#[derive(Debug)]
pub(super) struct Parameter(pub(super) Option<String>);

impl ToSql for Parameter {
    fn to_sql(&self, _: &Sql, to: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let Some(text) = &self.0 else { return Ok(IsNull::Yes) };
        to.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Sql) -> bool {
        true
    }

    fn encode_format(&self, _: &Sql) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

pub(super) fn parameters(request: &[u8], types: &[Sql]) -> Result<Vec<Parameter>, String> {
    let values: Option<Vec<&RawValue>> = serde_json::from_slice(request)
        .map_err(|_| "the request is not a tuple or a list of the query's parameters".to_owned())?;
    let values = values.unwrap_or_default();
    if values.len() != types.len() {
        return Err(format!("the request has {} parameters, and the query takes {}", values.len(), types.len()));
    }
    let parameter = |(index, (value, of)): (usize, (&&RawValue, &Sql))| {
        text(value.get(), base(of)).map(Parameter).map_err(|problem| format!("parameter ${}: {problem}", index + 1))
    };
    values.iter().zip(types).enumerate().map(parameter).collect()
}

fn text(json: &str, of: &Sql) -> Result<Option<String>, String> {
    if json == "null" {
        return Ok(None);
    }
    if is_json(of) {
        return Ok(Some(json.into()));
    }
    if let (Kind::Array(element), Ok(values)) = (of.kind(), serde_json::from_str::<Vec<&RawValue>>(json)) {
        let quoted = |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let elements = values.iter().map(|it| Ok(text(it.get(), base(element))?.map_or("NULL".into(), quoted)));
        return Ok(Some(format!("{{{}}}", elements.collect::<Result<Vec<_>, String>>()?.join(","))));
    }
    let plain =
        if json.starts_with('"') { serde_json::from_str(json).map_err(|it| it.to_string())? } else { json.to_owned() };
    Ok(Some(if *of == Sql::BYTEA {
        let bytes = serde_json::from_str::<Vec<u8>>(json).ok().or_else(|| BASE64.decode(&plain).ok());
        hex(&bytes.ok_or("expected bytes")?)
    } else if [Sql::TIMESTAMP, Sql::TIMESTAMPTZ].contains(of) {
        // The server would ignore the offset of a time that it reads as a `timestamp`.
        timestamp_text(time::timestamp(&plain).map_err(|flaw| flaw.to_string())?)?
    } else {
        plain
    }))
}
