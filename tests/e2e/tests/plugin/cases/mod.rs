mod connection;
mod lasting;
mod legacy;
mod live;
mod pictures;
mod standalone;
mod usage;
