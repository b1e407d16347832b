//! What each gadget reports of a real pod's actions. These tests run in parallel.

mod network;
mod process;
mod questions;
mod recorder;
mod summary;
mod system;
