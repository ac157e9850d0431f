//! Turns the answers of calls into a typed frame, on the task's own thread.

use std::sync::atomic::Ordering::Relaxed;

use tidemill_graph::plan::Type;

use super::Call;
use crate::decode::{Columns, Schema, push_json};
use crate::failure::{Failure, FailureKind, Fault};
use crate::{Error, Result};

const FRAME_BYTES: usize = 256 << 10;

pub struct Answers {
    schema: Schema,
    columns: Columns,
    count: usize,
}

#[derive(Debug)]
pub enum Outcome {
    /// Its place in the frame.
    Found(usize),
    Nothing,
    Failed(Failure),
}

impl Answers {
    pub fn new(answer: &Type) -> Result<Self> {
        let schema = Schema::new(answer).map_err(Error::Failed)?;
        Ok(Self { columns: schema.columns(), schema, count: 0 })
    }

    /// Takes a call that has ended. An error is the task's, and not the record's.
    pub fn add(&mut self, call: &Call) -> Result<Outcome> {
        let json = match call.end.get().and_then(|(end, _)| end.as_ref()) {
            Some(Ok(body)) => body.bytes().trim_ascii(),
            Some(Err(Fault::Lasting(failure) | Fault::Passing(failure, _))) => {
                return Ok(Outcome::Failed(failure.clone()));
            }
            Some(Err(Fault::OverBudget(cause))) => return Err(cause.clone().into()),
            None => return Err(Error::Failed("a bug in Tidemill: a call panicked. Please report it".into())),
        };
        if matches!(json, b"" | b"null") {
            return Ok(Outcome::Nothing);
        }
        if let Err(flaw) = push_json(&self.schema.root, json, &mut self.columns) {
            self.schema.root.truncate(&mut self.columns, self.count);
            call.spoiled.store(true, Relaxed);
            let problem = format!("the answer does not fit the job's type: {flaw}");
            return Ok(Outcome::Failed(FailureKind::BadAnswer.because(problem)));
        }
        self.count += 1;
        Ok(Outcome::Found(self.count - 1))
    }

    pub fn is_full(&self) -> bool {
        self.columns.size() >= FRAME_BYTES
    }

    pub fn footprint(&self) -> usize {
        self.columns.footprint()
    }

    /// Replaces `frame` with the answers so far, and returns their number.
    pub fn take_frame(&mut self, frame: &mut Vec<u8>) -> usize {
        self.columns.take_frame(frame, FRAME_BYTES / 16);
        std::mem::take(&mut self.count)
    }
}
