//! Tracelet: an eBPF tracing agent for Kubernetes. `docs/architecture.md` shows how the parts fit.

pub mod containers;
