//! The reconciler's rules, against the real API server. These tests run in parallel.

mod cases;
