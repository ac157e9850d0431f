//! Slots and the lifetimes of their tasks.
