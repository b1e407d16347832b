//! Timing and faults that a real cluster cannot be made to show on cue.

use std::time::Duration;

use serde_json::json;
use tracelet_core::api::{RUNNING, State, VALID};

use super::simulation::{Simulation, at_once};
use super::world::Fault;

#[test]
fn an_operation_survives_a_crash_after_any_step() {
    for (operation, state) in [("start", State::Started), ("stop", State::Stopped)] {
        for steps in 0..6 {
            let mut simulation = Simulation::started(json!({}));
            if operation == "start" {
                simulation.operate("stop");
            }
            let before = simulation.status().acknowledged();
            simulation.annotate(operation);
            simulation.deliver();
            simulation.work(steps);
            simulation.crash();
            simulation.run_for(0);

            let status = simulation.status();
            assert_eq!((status.state, status.acknowledged()), (Some(state), before + 1));
            assert_eq!(status.operation_error, None);
            assert_eq!(simulation.world().run.is_some(), state == State::Started);
        }
    }
}

#[test]
fn a_start_takes_two_writes_and_a_quiet_run_none() {
    let mut simulation = Simulation::started(json!({}));
    simulation.run_for(600);
    assert_eq!(simulation.world().writes, 2);
    assert_eq!(simulation.world().events, ["Started"]);
}

#[test]
fn refreshes_slow_as_the_output_grows() {
    let writes_in_a_minute = |bytes_per_event| {
        let mut simulation = Simulation::started(json!({}));
        simulation.record(1000);
        simulation.world().run.as_mut().unwrap().bytes_per_event = bytes_per_event;
        for _ in 0..60 {
            simulation.record(1);
            simulation.run_for(1);
        }
        simulation.world().writes - 2
    };
    assert_eq!(writes_in_a_minute(1), 30);
    assert_eq!(writes_in_a_minute(256), 4);
}

#[test]
fn a_run_ends_on_time_while_the_api_server_is_away() {
    let mut simulation = Simulation::started(json!({"duration": 30}));
    simulation.world().api_is_away = true;
    simulation.record(7);
    simulation.run_for(29);
    assert!(simulation.world().run.is_some());
    simulation.run_for(1);
    assert!(simulation.world().run.is_none());

    simulation.world().api_is_away = false;
    simulation.run_for(15);
    let status = simulation.status();
    assert_eq!((status.state, status.output.as_deref()), (Some(State::Completed), Some("xxxxxxx")));
}

#[test]
fn a_resumed_run_keeps_its_deadline_and_names_the_gap() {
    let mut simulation = Simulation::started(json!({"duration": "1m"}));
    simulation.record(3);
    at_once(simulation.reconciler.suspend());
    assert_eq!(simulation.status().conditions.holds(RUNNING), Some(false));
    simulation.world().advance(Duration::from_secs(40));
    simulation.crash();
    simulation.run_for(19);

    let status = simulation.status();
    assert_eq!((status.state, status.events.unwrap().seen), (Some(State::Started), 3));
    let warning = status.operation_warning.unwrap();
    assert!(warning.ends_with("from 2030-01-01T00:00:01Z to 2030-01-01T00:00:41Z"), "{warning}");
    simulation.run_for(1);
    assert_eq!(simulation.status().state, Some(State::Completed));
}

#[test]
fn a_restart_during_an_invalid_edit_resumes_the_last_good_settings() {
    let mut simulation = Simulation::started(json!({"filter": {"podname": "web"}}));
    simulation.edit(json!({"filter": {"podname": null, "podnam": "db"}}));
    simulation.crash();
    simulation.run_for(0);
    let selected = simulation.world().run.as_ref().unwrap().plan.spec.selector.pod_name.clone();
    assert_eq!(selected.as_deref(), Some("web"));
    assert!(simulation.status().operation_error.unwrap().contains("podnam"));
}

#[test]
fn settings_that_the_run_refuses_are_reported_until_they_change() {
    let mut simulation = Simulation::started(json!({}));
    simulation.edit(json!({"filter": {"podname": "refused"}}));
    assert_eq!(simulation.status().operation_error.unwrap(), "the run cannot take this");
    simulation.edit(json!({"filter": {"podname": "web"}}));
    assert_eq!((simulation.status().state, simulation.status().operation_error), (Some(State::Started), None));
}

#[test]
fn a_workload_kind_is_spelled_as_discovery_spells_it() {
    let simulation = Simulation::started(json!({"filter": {"workload": {"kind": "deploy", "name": "web"}}}));
    let workload = simulation.world().run.as_ref().unwrap().plan.spec.selector.workload.clone();
    assert_eq!(workload.unwrap().kind, "Deployment");
}

#[test]
fn an_output_that_the_api_server_refuses_does_not_hide_the_state() {
    let mut simulation = Simulation::started(json!({"duration": 1}));
    simulation.record(5);
    simulation.world().faults.push_back(Fault::TooLarge);
    simulation.run_for(5);
    let status = simulation.status();
    assert_eq!((status.state, status.output), (Some(State::Completed), None));
    assert!(status.operation_error.unwrap().contains("too large"));
}

#[test]
fn the_ttl_counts_from_the_end_of_the_run() {
    let mut simulation = Simulation::started(json!({"ttlSecondsAfterFinished": 100}));
    simulation.run_for(200);
    simulation.operate("stop");
    simulation.run_for(99);
    assert!(!simulation.world().expired);
    simulation.run_for(1);
    assert!(simulation.world().expired);
}

#[test]
fn an_auto_trace_that_cannot_load_backs_off_and_then_starts() {
    let mut simulation = Simulation::new(json!({"runMode": "Auto"}));
    simulation.world().failing_starts = 6;
    // With jitter, the fifth attempt comes after 20 to 30 s, the sixth after 41 to 62 s, and the seventh within 126 s.
    simulation.run_for(35);
    assert_eq!(simulation.world().failing_starts, 1);
    assert_eq!(simulation.world().events, ["Failed"]);
    simulation.run_for(120);
    assert_eq!((simulation.status().state, simulation.status().operation_error), (Some(State::Started), None));
}

#[test]
fn the_configured_maximum_ends_a_run_without_a_duration() {
    let mut simulation = Simulation::started(json!({}));
    simulation.configure(|config| config.max_duration = Some(Duration::from_secs(60)));
    simulation.run_for(60);
    assert_eq!(simulation.status().state, Some(State::Completed));
    assert!(simulation.status().operation_warning.unwrap().contains("maxDuration of 1m"));
}

#[test]
fn a_new_node_ends_the_run_of_an_old_one_that_stays_silent() {
    let mut simulation = Simulation::started(json!({}));
    simulation.world().store(json!({"spec": {"node": "there"}}));
    simulation.crash();
    simulation.run_for(9);
    assert_eq!(simulation.status().state, Some(State::Started));
    simulation.run_for(1);
    assert_eq!(simulation.status().state, Some(State::Stopped));
    assert!(simulation.world().run.is_none());
}

#[test]
fn what_others_wrote_while_the_agent_was_away_is_put_right() {
    let mut simulation = Simulation::started(json!({}));
    let mut status = simulation.status();
    let now = simulation.world().now.wall;
    status.operation_error = Some("no agent".into());
    status.conditions.set(RUNNING, false, "NoAgent", "", now);
    status.conditions.set(VALID, false, "NoAgent", "", now);
    for restart in [false, true] {
        simulation.world().store(json!({"status": status}));
        if restart {
            simulation.crash();
        }
        simulation.run_for(0);
        assert_eq!(simulation.status().operation_error, None);
        assert_eq!(simulation.status().conditions.holds(RUNNING), Some(true));
    }
}

#[test]
fn a_quiet_run_is_seldom_asked_and_its_next_event_is_published_at_once() {
    let mut simulation = Simulation::started(json!({}));
    simulation.world().reports = 0;
    simulation.run_for(330);
    assert_eq!(simulation.world().reports, 10);
    simulation.record(1);
    simulation.run_for(0);
    assert_eq!(simulation.status().output.as_deref(), Some("x"));
}

#[test]
fn a_start_that_has_to_wait_says_so_after_a_moment_and_is_acknowledged_when_it_has_happened() {
    for (spec, operation) in [(json!({}), Some("start")), (json!({"runMode": "Auto"}), None)] {
        let mut simulation = Simulation::new(spec);
        simulation.world().others_are_starting = true;
        operation.into_iter().for_each(|operation| simulation.annotate(operation));
        simulation.run_for(1);
        assert_eq!(simulation.status().operation_warning, None);
        simulation.run_for(1);
        let status = simulation.status();
        assert!(status.operation_warning.as_ref().unwrap().starts_with("Waiting to start"), "{status:?}");
        // A cluster-wide Trace takes an observed generation for the node's answer.
        assert!(operation.is_some() || status.observed_generation.is_none(), "{status:?}");
        assert_eq!((status.state, status.last_operation), (None, None));

        simulation.world().others_are_starting = false;
        simulation.run_for(0);
        let status = simulation.status();
        assert_eq!(status.acknowledged(), u64::from(operation.is_some()));
        assert_eq!((status.state, status.operation_warning), (Some(State::Started), None));
        assert!(!simulation.world().is_in_queue);
    }
}

#[test]
fn a_waiting_trace_that_can_no_longer_start_leaves_the_queue_and_withdraws_its_warning() {
    for restarts in [false, true] {
        let mut simulation = Simulation::new(json!({}));
        simulation.world().others_are_starting = true;
        simulation.operate("start");
        simulation.run_for(5);
        if restarts {
            simulation.crash();
        }
        simulation.edit(json!({"gadget": "nothing"}));
        assert!(!simulation.world().is_in_queue && simulation.status().operation_error.is_some());
        assert_eq!(simulation.status().operation_warning, None);
    }
}

#[test]
fn a_stop_and_a_resumed_run_do_not_wait_for_other_starts() {
    let mut simulation = Simulation::started(json!({}));
    simulation.world().others_are_starting = true;
    simulation.crash();
    simulation.run_for(0);
    assert!(simulation.world().run.is_some());
    simulation.operate("stop");
    assert_eq!(simulation.status().state, Some(State::Stopped));
}

#[test]
fn a_kept_run_is_read_before_it_ends_and_forgotten_only_once_its_end_is_stored() {
    for is_asked in [true, false] {
        let mut simulation = Simulation::new(json!({"duration": "60s"}));
        simulation.world().can_keep = true;
        simulation.operate("start");
        simulation.crash();
        simulation.world().kept = Some(7);
        if is_asked {
            simulation.annotate("stop");
        } else {
            simulation.world().advance(std::time::Duration::from_secs(100));
        }
        simulation.deliver();
        for _ in 0..20 {
            simulation.work(1);
            assert!(!simulation.status().is_started() || simulation.world().kept.is_some());
        }
        let status = simulation.status();
        assert_eq!((status.is_started(), status.events.unwrap().seen, status.operation_warning), (false, 7, None));
        assert_eq!(simulation.world().kept, None);
    }
}
