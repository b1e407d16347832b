mod connection;
mod lasting;
mod legacy;
mod live;
mod pictures;
mod questions;
mod standalone;
mod usage;
