//! Random operations, edits, crashes and failed writes. [`super::world`] checks each write; this
//! checks where it all ends up.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use tracelet_core::api::{RUNNING, State, VALID};
use tracelet_core::spec::ValidSpec;

use super::simulation::{Simulation, at_once};
use super::world::{Fault, OTHER_FINALIZER};

#[derive(Clone, Debug)]
enum Input {
    Annotate(&'static str),
    Edit(Value),
    AddFinalizer,
    Configure { disabled: bool, admin: bool },
    Deliver,
    Work(usize),
    Wait(u64),
    Record,
    Fault(Fault),
    StartFails,
    RunBreaks,
    Crash,
    Terminate,
}

fn happening() -> impl Strategy<Value = Input> {
    let edits = vec![
        json!({"gadget": "execsnoop"}),
        json!({"gadget": "opensnoop"}),
        json!({"gadget": "process-collector"}),
        json!({"gadget": "nonesuch"}),
        json!({"filter": {"podname": "a", "podnam": null}}),
        json!({"filter": {"podname": "b"}}),
        json!({"filter": {"podnam": "a"}}),
        json!({"filter": null}),
        json!({"runMode": "Auto"}),
        json!({"duration": "20s"}),
        json!({"duration": null}),
    ];
    prop_oneof![
        6 => select(vec!["start", "start", "stop", "collect", "Start"]).prop_map(Input::Annotate),
        4 => select(edits).prop_map(Input::Edit),
        1 => (prop::bool::weighted(0.3), prop::bool::weighted(0.7))
            .prop_map(|(disabled, admin)| Input::Configure { disabled, admin }),
        8 => Just(Input::Deliver),
        12 => (1..5usize).prop_map(Input::Work),
        3 => (1..15u64).prop_map(Input::Wait),
        3 => Just(Input::Record),
        3 => select(vec![Fault::Dropped, Fault::Unanswered]).prop_map(Input::Fault),
        2 => select(vec![Input::AddFinalizer, Input::StartFails, Input::RunBreaks]),
        3 => select(vec![Input::Crash, Input::Crash, Input::Terminate]),
    ]
}

fn play(simulation: &mut Simulation, happening: Input) {
    match happening {
        Input::Annotate(operation) => simulation.annotate(operation),
        Input::Edit(spec) => simulation.world().store(json!({"spec": spec})),
        Input::AddFinalizer => {
            let mut finalizers = simulation.world().trace().metadata.finalizers.unwrap_or_default();
            finalizers.push(OTHER_FINALIZER.into());
            simulation.world().store(json!({"metadata": {"finalizers": finalizers}}));
        }
        Input::Configure { disabled, admin } => simulation.configure(|config| {
            config.disabled_gadgets.extend(disabled.then_some("execsnoop"));
            config.admin_namespaces.retain(|_| admin);
        }),
        Input::Deliver => simulation.deliver(),
        Input::Work(steps) => simulation.work(steps),
        Input::Wait(seconds) => simulation.world().advance(Duration::from_secs(seconds)),
        Input::Record => simulation.record(1),
        Input::Fault(fault) => simulation.world().faults.push_back(fault),
        Input::StartFails => simulation.world().failing_starts = 1,
        Input::RunBreaks => simulation.world().run.iter_mut().for_each(|run| run.broken = true),
        Input::Crash => simulation.crash(),
        Input::Terminate => {
            at_once(simulation.reconciler.suspend());
            simulation.crash();
        }
    }
}

fn check_converged(simulation: &Simulation) {
    let status = simulation.status();
    let trace = simulation.world().trace();
    let config = simulation.reconciler.config.clone();
    let world = simulation.world();
    let running = world.run.is_some();
    assert_eq!(status.is_started(), running);
    assert_eq!(world.kept.is_some(), running && world.can_keep);
    assert_eq!(status.conditions.holds(RUNNING), Some(running));
    assert_eq!(status.observed_generation, trace.metadata.generation);
    assert!(!running || status.last_operation.as_ref().is_none_or(|last| last.name != "stop"));
    if let Some(run) = &world.run {
        let spec = &run.plan.spec;
        assert_eq!(status.events.unwrap().seen, run.seen);
        assert!(!config.disabled_gadgets.contains(spec.gadget.name));
        assert!(config.is_admin("gadget") || spec.selector.namespaces == ["gadget"]);
        assert_eq!(status.run.as_ref().unwrap().spec.duration, None, "a run outlived its duration");
    }
    match ValidSpec::new(&trace, &config) {
        Ok(spec) => {
            assert_eq!((trace.requested_operation(), trace.pending_operation()), (None, None));
            assert_eq!(status.conditions.holds(VALID), Some(true));
            assert!(trace.has_finalizer());
            assert!(!spec.auto || running || status.suspended || status.state == Some(State::Completed));
            if let Some(run) = &world.run {
                assert_eq!((run.plan.spec.gadget.name, &run.plan.spec.selector), (spec.gadget.name, &spec.selector));
            }
        }
        Err(error) => {
            assert_eq!(status.operation_error, Some(error));
            assert!(!running || trace.requested_operation() != Some("stop"));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn status_and_running_state_converge(happenings in prop::collection::vec(happening(), 0..100), can_keep: bool) {
        let mut simulation = Simulation::new(json!({}));
        simulation.world().can_keep = can_keep;
        for happening in happenings {
            play(&mut simulation, happening);
        }
        simulation.world().faults.clear();
        simulation.world().failing_starts = 0;
        // Long enough for the longest wait between restarts, and a run after it.
        simulation.run_for(300);
        check_converged(&simulation);

        let writes = simulation.world().writes;
        simulation.run_for(10);
        prop_assert_eq!(simulation.world().writes, writes, "a settled Trace was written again");

        simulation.world().store(json!({"metadata": {"deletionTimestamp": "2031-01-01T00:00:00Z"}}));
        simulation.run_for(0);
        prop_assert!(simulation.world().run.is_none());
        prop_assert!(simulation.world().kept.is_none());
        prop_assert!(!simulation.world().trace().has_finalizer());
    }
}
