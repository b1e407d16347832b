//! Which containers a Trace selects, and how events name them. These tests run in parallel.

mod cases;
