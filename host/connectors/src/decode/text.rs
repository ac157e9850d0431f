//! The text format: each line is a value.

use std::sync::Arc;

use super::schema::{Kind, Schema};
use super::{Columns, Decoded, Decoder, Flaw, json};

pub struct Text(pub Arc<Schema>);

impl Decoder for Text {
    fn schema(&self) -> &Schema {
        &self.0
    }

    #[inline(always)]
    fn decode(&mut self, line: &[u8], columns: &mut Columns) -> Result<Decoded, Flaw> {
        let root = &self.0.root;
        match root.kind {
            Kind::String | Kind::Bytes => columns.push_blob(root.column, line),
            Kind::Any => {
                columns.push_blob_with(root.column, |to| json::write_string(&String::from_utf8_lossy(line), to))
            }
            _ if root.is_blank(line) => return Ok(Decoded::Nothing),
            _ => root.push_text(line, columns)?,
        }
        Ok(Decoded::Record)
    }
}
