//! `outputMode: Stream`.
