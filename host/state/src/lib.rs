//! Keyed state: key groups, tables, timers and stores.
