//! A lookup's query, whose rows become the JSON of the job's type.

use std::pin::pin;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use tidemill_graph::plan::{self, Database, Type};
use tidemill_storage::Storage;
use tokio_postgres::types::Type as Sql;
use tokio_postgres::{Column, Row, Statement};

use super::parameters::parameters;
use super::server::{Server, Session};
use super::types::{self, Direction, is_list_of_bytes, required};
use crate::Error;
use crate::bad_record::{listed, shown};
use crate::decode::write_string;
use crate::failure::{FailureKind, Fault};
use crate::lookup::{self, Body, Service};

pub(crate) struct Query {
    server: Server<Prepared>,
    text: String,
    row: Type,
    /// Whether the answer is a list of all rows, and not the only one.
    takes_all: bool,
    max_bytes: usize,
}

struct Prepared {
    statement: Statement,
    /// One for each of the statement's columns.
    members: Vec<Member>,
}

struct Member {
    /// The JSON that goes before its value.
    lead: Vec<u8>,
    /// Its place among the columns of the job's query, and the job's type for it.
    column: usize,
    value: Type,
}

impl Query {
    pub(crate) fn new(database: &Database, query: &str, spec: &plan::Lookup, storage: &Storage) -> Result<Self, Error> {
        let (row, takes_all) = match required(&spec.answer) {
            Type::List(row) if !is_list_of_bytes(&spec.answer) => (required(row).clone(), true),
            row => (row.clone(), false),
        };
        Ok(Self {
            server: Server::new(database, storage, lookup::patience(spec).timeout)?,
            text: query.trim_end().trim_end_matches(';').into(),
            row,
            takes_all,
            max_bytes: lookup::max_answer_bytes(spec),
        })
    }

    async fn session(&self) -> Result<(Session, Prepared), Fault> {
        if let Some(idle) = self.server.take_idle() {
            return Ok(idle);
        }
        let session = self.server.connect().await?;
        let given = session.client.prepare(&self.text).await.map_err(|error| self.server.fault(error))?;
        let columns = given.columns();
        let members = members(&self.row, columns).map_err(|problem| FailureKind::BadAnswer.fault(problem))?;
        let selected: Vec<_> = members.iter().map(|it| self.selection(it, columns[it.column].type_())).collect();
        let names: Vec<_> = (0..columns.len()).map(|column| format!("c{column}")).collect();
        // One row more than is allowed shows that there are too many.
        let limit = if self.takes_all { self.max_bytes } else { 2 };
        let (selected, text, names) = (selected.join(", "), &self.text, names.join(", "));
        let text = format!("SELECT {selected} FROM (\n{text}\n) AS q({names}) LIMIT {limit}");
        let statement = session.client.prepare_typed(&text, given.params()).await;
        Ok((session, Prepared { statement: statement.map_err(|error| self.server.fault(error))?, members }))
    }

    /// The server cuts a value that is over the limit, since the client takes in a whole row before it shows any.
    fn selection(&self, member: &Member, of: &Sql) -> String {
        let (column, cut) = (format!("q.c{}", member.column), self.max_bytes + 1);
        let value = match required(&member.value) {
            _ if *of == Sql::BYTEA => return format!("substring({column} FOR {cut})"),
            Type::String | Type::Enum(_) => format!("to_json({column}) #>> '{{}}'"),
            Type::Timestamp if *of == Sql::TIMESTAMPTZ => format!("{column} AT TIME ZONE 'UTC'"),
            _ => column,
        };
        format!("left(to_json({value})::text, {cut})")
    }

    async fn ask(
        &self,
        (session, prepared): &(Session, Prepared),
        request: &[u8],
        body: &mut Body,
    ) -> Result<(), Fault> {
        let parameters = parameters(request, prepared.statement.params());
        let parameters = parameters.map_err(|problem| FailureKind::BadRequest.fault(problem))?;
        let rows = session.client.query_raw(&prepared.statement, parameters).await;
        let mut rows = pin!(rows.map_err(|error| self.server.fault(error))?);
        body.push(if self.takes_all { b"[" } else { b"" })?;
        let mut is_first = true;
        while let Some(row) = rows.try_next().await.map_err(|error| self.server.fault(error))? {
            if !is_first && !self.takes_all {
                let problem = "the query gave more than one row. Add LIMIT 1, or look up a list of rows";
                return Err(FailureKind::BadAnswer.fault(problem));
            }
            body.push(if std::mem::take(&mut is_first) { b"" } else { b"," })?;
            self.push_row(&row, &prepared.members, body)?;
        }
        body.push(if self.takes_all { b"]" } else { b"" })
    }

    fn push_row(&self, row: &Row, members: &[Member], body: &mut Body) -> Result<(), Fault> {
        let [open, close]: [&[u8]; 2] = match self.row {
            Type::Record(_) => [b"{", b"}"],
            Type::Tuple(_) => [b"[", b"]"],
            _ => [b"", b""],
        };
        let unreadable = |error: tokio_postgres::Error| FailureKind::BadAnswer.fault(error.to_string());
        body.push(open)?;
        for (place, (member, column)) in members.iter().zip(row.columns()).enumerate() {
            body.push(&member.lead)?;
            if *column.type_() == Sql::BYTEA {
                let json = match row.try_get::<_, Option<&[u8]>>(place).map_err(unreadable)? {
                    Some(bytes) if is_list_of_bytes(&member.value) => serde_json::to_vec(bytes),
                    bytes => serde_json::to_vec(&bytes.map(|bytes| BASE64.encode(bytes))),
                };
                body.push(&json.expect("a Vec takes every write"))?;
            } else {
                body.push(row.try_get::<_, Option<&str>>(place).map_err(unreadable)?.unwrap_or("null").as_bytes())?;
            }
        }
        body.push(close)
    }
}

impl Service for Query {
    fn name(&self) -> &str {
        &self.server.name
    }

    /// Each call takes a connection, and a server has about a hundred.
    fn default_concurrency(&self) -> usize {
        8
    }

    fn call<'a>(&'a self, request: &'a [u8], body: &'a mut Body) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            let session = self.session().await?;
            let outcome = self.ask(&session, request, body).await;
            self.server.give_back(session, &outcome);
            outcome
        })
    }

    fn check(&self) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(async move { self.session().await.map(drop) })
    }
}

/// A record takes columns by name, a tuple by place, and any other type the only one.
fn members(row: &Type, columns: &[Column]) -> Result<Vec<Member>, String> {
    if columns.is_empty() {
        return Err("the query gives no columns. A lookup needs a SELECT".into());
    }
    let mut members = Vec::new();
    let mut add = |name: Option<&str>, column: usize, value: &Type| {
        types::check(value, columns[column].type_(), Direction::Read).map_err(|problem| {
            let subject =
                name.map_or(format!("value {} of a row", column + 1), |it| format!("the field {}", shown(it)));
            format!("{subject} {problem}. Change its type, or cast the column in the query")
        })?;
        let mut lead = if members.is_empty() { Vec::new() } else { b",".to_vec() };
        if let Some(name) = name {
            write_string(name, &mut lead);
            lead.push(b':');
        }
        members.push(Member { lead, column, value: value.clone() });
        Ok::<(), String>(())
    };
    let Type::Record(fields) = row else {
        let values = if let Type::Tuple(values) = row { &values[..] } else { std::slice::from_ref(row) };
        if values.len() != columns.len() {
            let (given, taken) = (columns.len(), values.len());
            return Err(format!(
                "the query gives {given} columns, and the job's type takes {taken}. Use a record type"
            ));
        }
        values.iter().enumerate().try_for_each(|(column, value)| add(None, column, value))?;
        return Ok(members);
    };
    for field in fields {
        let is_named =
            |column: &usize| std::iter::once(&field.name).chain(&field.aliases).any(|it| it == columns[*column].name());
        let name = shown(&field.name);
        match (0..columns.len()).filter(is_named).collect::<Vec<_>>()[..] {
            [column] => add(Some(&field.name), column, &field.value)?,
            [] if field.default => {}
            [] => {
                let names: Vec<_> = columns.iter().map(Column::name).collect();
                return Err(format!("the field {name} has no column. The query gives {}", listed(&names)));
            }
            _ => return Err(format!("the field {name} has several columns. Rename the others with AS")),
        }
    }
    Ok(members)
}
