//! Streams and the kubectl plugin. These tests run in parallel.

mod cases;
