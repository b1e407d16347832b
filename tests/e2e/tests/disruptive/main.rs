//! Tests that kill, freeze, reconfigure or count node-wide things. They run one at a time.

mod cluster;
mod containers;
mod control;
mod plugin;
mod recorder;
mod restarts;
mod tracer;
