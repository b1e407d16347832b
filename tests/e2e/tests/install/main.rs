//! Installing and removing the product. These tests run last, one at a time.

mod chart;
mod manifests;
mod plugin;
