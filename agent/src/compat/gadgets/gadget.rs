//! A gadget in its released shape, and the way from it to today's description and implementation.

use std::collections::BTreeMap;
use std::fmt;

use parking_lot::Mutex;
use tracelet_core::gadgets::{Gadget as Description, Operation, OutputMode, Precheck, Scope, Shape};
use tracelet_core::parameters::{Parameter, Params};
use tracelet_engine::kernel::Hook;
use tracelet_engine::tracer::{Handler, Implementation, Setup};

use super::Field;
use super::recorder::{AsHandler, Recorder, plain_events};
use crate::compat::output::Format;
use crate::compat::output::merge::{Merge, arrays_joined, events_by_time};

#[deprecated(note = "use `tracelet_core::gadgets::Gadget` and `tracelet_engine::tracer::Implementation`")]
pub struct Gadget {
    pub name: &'static str,
    pub summary: &'static str,
    pub notes: &'static str,
    pub operations: &'static [Operation],
    pub output_modes: &'static [OutputMode],
    pub scope: Scope,
    pub shape: Shape,
    pub parameters: &'static [Parameter],
    pub precheck: Option<Precheck>,
    pub helper_parameter: Option<&'static str>,
    pub fields: &'static [Field],
    pub object: &'static [u8],
    pub hooks: &'static [Hook],
    pub uses_ring: bool,
    pub format: Option<Format>,
    pub recorder: fn(&mut Setup<'_>) -> anyhow::Result<Box<dyn Recorder>>,
    pub recorder_bytes: u64,
    pub start_failure: &'static str,
    pub merge: Merge,
}

impl Gadget {
    pub const EVENTS: Self = Self::described_by(&Description::EVENTS);
    pub const SNAPSHOT: Self =
        Self { uses_ring: false, merge: arrays_joined, ..Self::described_by(&Description::SNAPSHOT) };

    pub fn first_operation(&self) -> Operation {
        self.description().first_operation()
    }

    pub fn parse_parameters(&self, given: Option<&BTreeMap<String, String>>) -> Result<Params, String> {
        self.description().parse_parameters(given)
    }

    pub fn check_some_parameters(&self, given: &BTreeMap<String, String>) -> Result<(), String> {
        self.description().check_some_parameters(given)
    }

    /// Without fields or a probe.
    pub(super) const fn described_by(description: &Description) -> Self {
        let Description {
            name,
            summary,
            notes,
            operations,
            output_modes,
            scope,
            shape,
            parameters,
            precheck,
            helper_parameter,
            start_failure,
            ..
        } = *description;
        Self {
            name,
            summary,
            notes,
            operations,
            output_modes,
            scope,
            shape,
            parameters,
            precheck,
            helper_parameter,
            start_failure,
            fields: &[],
            object: &[],
            hooks: &[],
            uses_ring: true,
            format: None,
            recorder: |_| Ok(plain_events(|_, _| Ok(()))),
            recorder_bytes: 0,
            merge: events_by_time,
        }
    }

    /// What validation and the tracer read of it.
    pub(in crate::compat) fn description(&self) -> Description {
        let Self {
            name,
            operations,
            output_modes,
            scope,
            shape,
            parameters,
            precheck,
            helper_parameter,
            start_failure,
            ..
        } = *self;
        Description {
            name,
            operations,
            output_modes,
            scope,
            shape,
            parameters,
            precheck,
            helper_parameter,
            start_failure,
            ..Description::EVENTS
        }
    }

    /// It is made once for each gadget, and lives as long as the gadget does.
    pub(in crate::compat) fn implementation(&'static self) -> &'static Implementation {
        static BY_ADDRESS: Mutex<BTreeMap<usize, &Implementation>> = Mutex::new(BTreeMap::new());
        BY_ADDRESS.lock().entry(std::ptr::from_ref(self).addr()).or_insert_with(|| {
            let handler = move |setup: &mut Setup<'_>| -> anyhow::Result<Box<dyn Handler>> {
                Ok(Box::new(AsHandler { gadget: self, recorder: (self.recorder)(setup)? }))
            };
            Box::leak(Box::new(Implementation {
                object: self.object,
                hooks: self.hooks,
                uses_ring: self.uses_ring,
                // A released gadget may use its programs as it likes, and its recorder cannot save its state.
                shares_programs: false,
                outlives_agent: false,
                handler: Box::leak(Box::new(handler)),
                handler_bytes: self.recorder_bytes,
                ..Implementation::of(Box::leak(Box::new(self.description())))
            }))
        })
    }
}

impl fmt::Debug for Gadget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Gadget {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Gadget {}
