//! Writes one file part by part, holding one part in memory.

use std::io;

use crate::bucket::Multipart;
use crate::folder::Store;
use crate::local::Unfinished;
use crate::{Folder, Result};

const LOCAL_PART: usize = 1 << 20;
/// The least that S3 takes. It allows 10,000 parts, so they grow as the file does.
const S3_PART: usize = 5 << 20;
const PARTS_A_SIZE: usize = 1000;

/// Dropping it before [`Self::finish`] discards the file.
pub struct Upload {
    folder: Folder,
    name: String,
    part: Vec<u8>,
    parts_sent: usize,
    /// None as long as all fits in one request.
    begun: Option<Begun>,
}

/// Either discards itself when it is dropped.
enum Begun {
    File(Unfinished),
    Object(Multipart),
}

impl Upload {
    pub(crate) fn new(folder: Folder, name: String) -> Self {
        Self { folder, name, part: Vec::new(), parts_sent: 0, begun: None }
    }

    pub fn finish(mut self) -> Result<()> {
        if self.begun.is_some() && !self.part.is_empty() {
            self.send_part()?;
        }
        match self.begun {
            None => self.folder.write(&self.name, self.part),
            Some(Begun::File(file)) => self.folder.named("write", &self.name, file.finish()),
            Some(Begun::Object(object)) => self.folder.named("write", &self.name, object.finish()),
        }
    }

    fn part_size(&self) -> usize {
        if self.folder.is_local() { LOCAL_PART } else { S3_PART << (self.parts_sent / PARTS_A_SIZE) }
    }

    fn send_part(&mut self) -> Result<()> {
        let (folder, name) = (&self.folder, &self.name);
        let begin = || match &folder.store {
            Store::Local(disk) => Unfinished::begin(disk, folder.location_of(name).as_ref()).map(Begun::File),
            Store::Bucket(bucket) => bucket.begin(folder.path_of(name)).map(Begun::Object),
        };
        let begun = match &mut self.begun {
            Some(begun) => begun,
            none => none.insert(folder.named("write", name, begin())?),
        };
        let sent = match begun {
            Begun::File(file) => file.append(&self.part),
            Begun::Object(object) => object.append(std::mem::take(&mut self.part)),
        };
        self.part.clear();
        self.parts_sent += 1;
        folder.named("write", name, sent)
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.part_size() {
            self.send_part().map_err(io::Error::other)?;
        }
        let taken = bytes.len().min(self.part_size() - self.part.len());
        self.part.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
