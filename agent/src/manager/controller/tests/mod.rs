//! The real reconciler against a simulated API server, tracer and clock.

mod convergence;
mod scenarios;
mod simulation;
mod validation;
mod watching;
mod world;
