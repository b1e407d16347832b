//! The library as it was first released. A program that is written against it must keep working.
//!
//! Each module but `behaviour` names every public item of one released module with its signature, and so fails
//! to compile if one has changed. Nothing in them may be edited to follow the code.

#![allow(dead_code, reason = "the compiler does the checking")]
#![allow(deprecated, reason = "the released paths are the subject")]
#![allow(clippy::too_many_arguments, clippy::type_complexity, reason = "one argument stands for each field")]

macro_rules! implements {
    ($type:ty: $($bounds:tt)*) => {
        const _: fn() = || {
            fn has_traits<T: $($bounds)*>() {}
            has_traits::<$type>();
        };
    };
}

mod api;
mod behaviour;
mod cli;
mod config;
mod containers;
mod controller;
mod coordinator;
mod daemon;
mod gadgets;
mod kernel;
mod output;
mod peers;
mod text;
mod tracer;

/// Pins the type of a value.
fn is<T>(_: T) {}
