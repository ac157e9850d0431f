//! Compiles jobs and runs them within their limits.
