mod connection;
mod lasting;
mod legacy;
mod live;
mod pictures;
mod session;
mod standalone;
mod usage;
