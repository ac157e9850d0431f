//! Writes one file part by part, holding one part in memory.

use std::io;

use object_store::{MultipartUpload, ObjectStoreExt};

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
    multipart: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub(crate) fn new(folder: Folder, name: String) -> Self {
        Self { folder, name, part: Vec::new(), parts_sent: 0, multipart: None }
    }

    pub fn finish(mut self) -> Result<()> {
        if self.multipart.is_none() {
            return self.folder.write(&self.name, std::mem::take(&mut self.part));
        }
        if !self.part.is_empty() {
            self.send_part()?;
        }
        if let Some(multipart) = &mut self.multipart {
            self.folder.wait("write", &self.name, multipart.complete())?;
        }
        self.multipart = None;
        Ok(())
    }

    fn part_size(&self) -> usize {
        if self.folder.is_local() { LOCAL_PART } else { S3_PART << (self.parts_sent / PARTS_A_SIZE) }
    }

    fn send_part(&mut self) -> Result<()> {
        let (folder, part) = (&self.folder, std::mem::take(&mut self.part));
        self.parts_sent += 1;
        folder.wait("write", &self.name, async {
            let multipart = match &mut self.multipart {
                Some(multipart) => multipart,
                none => none.insert(folder.store.put_multipart(&folder.path_of(&self.name)).await?),
            };
            multipart.put_part(part.into()).await
        })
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

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(multipart) = &mut self.multipart {
            // The error that led here is the one to report.
            _ = self.folder.wait("discard", &self.name, multipart.abort());
        }
    }
}
