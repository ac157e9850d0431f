//! The statements that write a sink's rows to its table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::RawValue;
use tidemill_graph::plan::{Field, Upsert};
use tidemill_storage::Storage;
use tokio_postgres::Statement;
use tokio_postgres::types::Type as Sql;

use super::parameters::Parameter;
use super::quoted;
use super::rows::{Destination, member_name};
use super::server::{Server, Session};
use super::types::{self, Direction};
use crate::bad_record::{listed, shown};
use crate::failure::{FailureKind, Fault};
use crate::{Confirm, Error};

/// Each column's name, its type as SQL spells it, and whether a row must give it a value.
const COLUMNS: &str = "SELECT attname::text, format_type(atttypid, atttypmod), \
    attnotnull AND NOT atthasdef AND attidentity = '' \
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal) \
    FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

pub(super) struct Table {
    server: Server<Prepared>,
    /// As SQL spells it.
    pub(super) name: String,
    pub(super) fields: Vec<Field>,
    key: Vec<String>,
}

struct Prepared {
    text: String,
    statement: Statement,
    /// One for each field.
    columns: Vec<Column>,
}

struct Column {
    /// Both as SQL spells them.
    name: String,
    declared: String,
    destination: Destination,
}

impl Table {
    pub(super) fn new(spec: &Upsert, fields: Vec<Field>, storage: &Storage, timeout: Duration) -> Result<Self, Error> {
        let name = spec.schema.iter().chain([&spec.table]).map(|it| quoted(it)).collect::<Vec<_>>().join(".");
        Ok(Self { server: Server::new(&spec.database, storage, timeout)?, name, fields, key: spec.key.clone() })
    }

    pub(super) fn server_name(&self) -> &str {
        &self.server.name
    }

    /// Has the server plan the statement, which is when it checks privileges and looks for the key's index.
    pub(super) async fn check(&self) -> Result<Vec<Destination>, Fault> {
        let (session, prepared) = self.session().await?;
        let planned = session.client.execute(&format!("EXPLAIN {}", prepared.text), &[&Parameter(None)]).await;
        planned.map_err(|error| match self.server.fault(error) {
            Fault::Lasting(failure) if failure.code.as_deref() == Some("42P10") => FailureKind::Refused.fault(format!(
                "the table {} has no primary key or unique index on exactly {}. Add one, or change the sink's key",
                self.name,
                listed(&self.key)
            )),
            fault => fault,
        })?;
        let destinations = prepared.columns.iter().map(|column| column.destination).collect();
        self.server.give_back((session, prepared), &Ok(()));
        Ok(destinations)
    }

    /// `rows` is a JSON array.
    pub(super) async fn write(&self, rows: &Parameter, confirm: &Confirm) -> Result<(), Fault> {
        let (mut session, prepared) = self.session().await?;
        // A lone statement that we had given up could still commit, after a later one. This cannot: the commit is sent
        // only once it holds the locks of its rows.
        let outcome = async {
            let transaction = session.client.transaction().await?;
            transaction.execute(&prepared.statement, &[rows]).await?;
            // A task that takes over from this one starts after the answer, and so waits for those locks.
            confirm().await;
            transaction.commit().await
        };
        let outcome = outcome.await.map_err(|error| self.server.fault(error));
        self.server.give_back((session, prepared), &outcome);
        outcome
    }

    /// The first field whose value its column's type does not take, since the server's error does not say.
    pub(super) async fn culprit(&self, row: &[u8]) -> Result<Option<&str>, Fault> {
        let (session, prepared) = self.session().await?;
        let members: BTreeMap<String, &RawValue> = serde_json::from_slice(row).unwrap_or_default();
        for (place, (field, column)) in self.fields.iter().zip(&prepared.columns).enumerate() {
            let value = Parameter(members.get(&member_name(place)).map(|value| format!("{{\"v\":{value}}}")));
            let probe = format!("SELECT FROM json_to_record($1) AS r(v {})", column.declared);
            if session.client.execute(&probe, &[&value]).await.is_err_and(|error| error.as_db_error().is_some()) {
                return Ok(Some(&field.name));
            }
        }
        Ok(None)
    }

    async fn session(&self) -> Result<(Session, Prepared), Fault> {
        if let Some(idle) = self.server.take_idle() {
            return Ok(idle);
        }
        let (session, fault) = (self.server.connect().await?, |error| self.server.fault(error));
        let declared = session.client.query(COLUMNS, &[&self.name]).await.map_err(fault)?;
        let declared = declared.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?)));
        let declared = declared.collect::<Result<Vec<_>, _>>().map_err(fault)?;
        let all = session.client.prepare(&format!("SELECT * FROM {}", self.name)).await.map_err(fault)?;
        let columns = self.columns(&declared, all.columns()).map_err(|problem| FailureKind::Refused.fault(problem))?;
        let text = self.statement(&columns);
        let statement = session.client.prepare(&text).await.map_err(fault)?;
        Ok((session, Prepared { text, statement, columns }))
    }

    fn columns(
        &self,
        declared: &[(&str, &str, bool)],
        typed: &[tokio_postgres::Column],
    ) -> Result<Vec<Column>, String> {
        let (table, mut columns) = (&self.name, Vec::new());
        for field in &self.fields {
            let name = shown(&field.name);
            let found =
                declared.iter().find(|it| it.0 == field.name).zip(typed.iter().find(|it| it.name() == field.name));
            let Some((&(_, declared, _), typed)) = found else {
                let names: Vec<_> = declared.iter().map(|it| it.0).collect();
                return Err(format!("the field {name} has no column in {table}, which has {}", listed(&names)));
            };
            types::check(&field.value, typed.type_(), Direction::Write)
                .map_err(|problem| format!("the field {name} {problem} in {table}. Change one or the other"))?;
            let destination =
                Destination { is_key: self.key.contains(&field.name), is_bytea: *typed.type_() == Sql::BYTEA };
            columns.push(Column { name: quoted(&field.name), declared: declared.into(), destination });
        }
        match declared.iter().find(|it| it.2 && self.fields.iter().all(|field| field.name != it.0)) {
            Some((name, ..)) => Err(format!(
                "the column {} of {table} needs a value, and the records have no such field. Add one, or a default",
                shown(name)
            )),
            None => Ok(columns),
        }
    }

    /// Of the rows with one key, as the server compares keys, the last wins. Taking them in the order of their keys
    /// keeps subtasks from deadlocking.
    fn statement(&self, columns: &[Column]) -> String {
        let list = |spell: fn(String, &Column) -> Option<String>| {
            let parts = columns.iter().enumerate().filter_map(|(place, column)| spell(member_name(place), column));
            parts.collect::<Vec<_>>().join(", ")
        };
        let (names, members) = (list(|_, it| Some(it.name.clone())), list(|member, _| Some(member)));
        let definitions = list(|member, it| Some(format!("{member} {}", it.declared)));
        let key_names = list(|_, it| it.destination.is_key.then(|| it.name.clone()));
        let key_members = list(|member, it| it.destination.is_key.then_some(member));
        let updates = list(|_, it| (!it.destination.is_key).then(|| format!("{0} = excluded.{0}", it.name)));
        let action = if updates.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {updates}") };
        format!(
            "INSERT INTO {} AS target ({names}) SELECT DISTINCT ON ({key_members}) {members} \
             FROM ROWS FROM (json_to_recordset($1) AS ({definitions})) WITH ORDINALITY AS r \
             ORDER BY {key_members}, r.ordinality DESC ON CONFLICT ({key_names}) DO {action}",
            self.name
        )
    }
}
