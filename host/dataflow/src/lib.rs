//! The task loop: exchange, time, windows and joins.
