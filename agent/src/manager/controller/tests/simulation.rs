//! Drives a reconciler in a simulated [`World`].

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use serde_json::{Value, json};
use tracelet_core::api::{OPERATION_ANNOTATION, TraceStatus};
use tracelet_core::config::Config;

use super::world::{Fake, World};
use crate::manager::controller::effects::Now;
use crate::manager::controller::reconciler::{Reconciler, Step};

pub struct Simulation {
    world: Fake,
    pub reconciler: Reconciler<Fake>,
}

/// Nothing in the simulation waits.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

impl Simulation {
    /// An execsnoop Trace in the admin namespace, with `spec` merged in.
    pub fn new(spec: Value) -> Self {
        let mut stored = json!({
            "metadata": {"namespace": "gadget", "name": "web", "uid": "1", "resourceVersion": "1", "generation": 1},
            "spec": {"node": "here", "gadget": "execsnoop"},
        });
        super::world::merge(&mut stored["spec"], spec);
        let world = World {
            now: Now { wall: "2030-01-01T00:00:00.5Z".parse().unwrap(), steady: Instant::now() },
            stored,
            faults: Default::default(),
            api_is_away: false,
            writes: 0,
            expired: false,
            run: None,
            can_keep: false,
            kept: None,
            failing_starts: 0,
            carried_out: 0,
            reports: 0,
            others_are_starting: false,
            is_in_queue: false,
            events: Vec::new(),
        };
        let trace = world.trace();
        let world = Fake(Rc::new(RefCell::new(world)));
        let reconciler = Reconciler::new(world.clone(), trace, Arc::new(Config::defaults("gadget")));
        Self { world, reconciler }
    }

    pub fn started(spec: Value) -> Self {
        let mut simulation = Self::new(spec);
        simulation.operate("start");
        simulation
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.0.borrow_mut()
    }

    pub fn status(&self) -> TraceStatus {
        self.world().trace().status.unwrap_or_default()
    }

    pub fn annotate(&self, operation: &str) {
        self.world().store(json!({"metadata": {"annotations": {OPERATION_ANNOTATION: operation}}}));
    }

    pub fn operate(&mut self, operation: &str) {
        self.annotate(operation);
        self.run_for(0);
    }

    pub fn edit(&mut self, spec: Value) {
        self.world().store(json!({"spec": spec}));
        self.run_for(0);
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Config)) {
        let mut config = Config::defaults("gadget");
        change(&mut config);
        self.reconciler.configure(Arc::new(config));
    }

    pub fn record(&self, events: u64) {
        self.world().run.iter_mut().for_each(|run| run.seen += events);
    }

    /// The watch catches up.
    pub fn deliver(&mut self) {
        let trace = self.world().trace();
        at_once(self.reconciler.observe(trace));
    }

    pub fn work(&mut self, steps: usize) {
        for _ in 0..steps {
            self.step();
        }
    }

    fn step(&mut self) -> Step {
        at_once(self.reconciler.step())
    }

    /// The agent dies, and a new one takes over.
    pub fn crash(&mut self) {
        self.world().run = None;
        self.world().carried_out = 0;
        let trace = self.world().trace();
        self.reconciler = Reconciler::new(self.world.clone(), trace, self.reconciler.config.clone());
    }

    /// Lets the reconciler work, and sleep when it asks to, for this many seconds.
    pub fn run_for(&mut self, seconds: u64) {
        let end = self.world().now.steady + Duration::from_secs(seconds);
        self.deliver();
        loop {
            let idle = (0..100).find_map(|_| match self.step() {
                Step::Acted => None,
                Step::Idle(wake) => Some(wake),
            });
            let wake = idle.expect("the reconciler never rests").filter(|wake| *wake <= end);
            let pause = wake.unwrap_or(end).saturating_duration_since(self.world().now.steady);
            self.world().advance(pause);
            if wake.is_none() {
                return;
            }
        }
    }
}
