//! Traces that span nodes and workloads. These tests run in parallel.

mod cases;
