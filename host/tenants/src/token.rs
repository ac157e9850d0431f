//! Bearer tokens. Each has 256 random bits, so a fast hash without salt is as good as any.

use anyhow::{Context, Result};
use blake3::Hash;
use serde::{Deserialize, Serialize};

/// Lets a scanner for leaked secrets know one.
const PREFIX: &str = "tidemill";
const ALGORITHM: &str = "blake3:";

/// What is kept of a token.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// No secret: it names the token in the audit log, and is part of the token's text.
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<String>,
    hash: String,
}

impl Token {
    /// Also returns its text, which cannot be had again.
    pub fn new(label: Option<String>) -> Result<(Self, String)> {
        let failed = |error| anyhow::anyhow!("the system gave no random numbers: {error}");
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(failed)?;
        let id = format!("{:08x}", getrandom::u32().map_err(failed)?);
        let text = format!("{PREFIX}_{id}_{}", Hash::from_bytes(secret).to_hex());
        let created = Some(format!("{:.0}", jiff::Timestamp::now()));
        Ok((Self { id, label, created, hash: format!("{ALGORITHM}{}", Self::hash(&text).to_hex()) }, text))
    }

    pub(crate) fn hash(text: &str) -> Hash {
        blake3::hash(text.as_bytes())
    }

    /// Hashes are compared in constant time.
    pub(crate) fn has_hash(&self, hash: &Hash) -> bool {
        self.stored_hash().is_ok_and(|stored| stored == *hash)
    }

    pub(crate) fn stored_hash(&self) -> Result<Hash> {
        self.hash.strip_prefix(ALGORITHM).and_then(|hex| Hash::from_hex(hex).ok()).with_context(|| {
            format!("a token's hash is not {ALGORITHM} and 64 hex digits. Remove it, and run `tidemill tenant token`")
        })
    }
}
