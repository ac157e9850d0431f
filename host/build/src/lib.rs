//! Builds jobs in every language, and starts new ones.
