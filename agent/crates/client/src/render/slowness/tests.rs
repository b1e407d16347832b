use serde_json::json;

use super::*;

fn row(container: &str, busy: u64, shares: serde_json::Value) -> Value {
    let mut row =
        json!({"k8s": {"containerName": container}, "busy": busy, "threads": 5, "idleThreads": 4, "cpuLimit": 50});
    row.as_object_mut().unwrap().extend(shares.as_object().unwrap().clone());
    row.into()
}

fn stack(container: &str, user: &[&str], state: &str, count: u64) -> Value {
    json!({"k8s": {"containerName": container}, "userStack": user, "state": state, "count": count}).into()
}

fn explained(observation: &Observation) -> String {
    Subject::of("deploy/web", observation, None).unwrap().explanation_for(Terminal::default(), 80, 10)
}

#[test]
fn the_screen_has_the_split_the_cause_and_the_stacks_of_the_container_that_waits() {
    let throttled = json!({"running": 5, "throttled": 61, "sleep": 34});
    let observation = Observation {
        rows: vec![
            row("proxy", 900, json!({"running": 90, "sleep": 10})),
            row("app", 66, throttled.clone()),
            row("app", 66, throttled),
        ],
        running: vec![
            stack("app", &["[libc.so.6+0x1]", "hash\u{1b}", "main"], "", 3),
            stack("app", &["PyNumber_Add", "total (cart.py:3)", "PyEval_EvalCode", "<module> (app.py:9)"], "", 9),
            stack("proxy", &["route"], "", 99),
        ],
        blocked: Vec::new(),
    };
    let expected = "\
deploy/web, container app: 2 pods, 2 busy threads of 10 over 10s

  running                    5%  ██
  waiting for a CPU          0%
  throttled                 61%  █████████████████████████
  disk                       0%
  network                    0%
  lock                       0%
  page faults and reclaim    0%
  sleep                     34%  ██████████████

It is throttled 61% of the time by its limit of 50m.
Container proxy: It is busy on a CPU 90% of the time.

Where it runs, innermost function first:
   75%  total (cart.py:3) < <module> (app.py:9)
   25%  hash\\x1b < main
";
    assert_eq!(explained(&observation), expected);
}

#[test]
fn a_wait_has_its_own_stacks_and_not_those_of_idle_threads() {
    let blocked = vec![stack("app", &["futex", "pay"], "lock", 1), stack("app", &["futex", "pool"], "sleep", 99)];
    let rows = vec![row("app", 1, json!({"running": 60, "lock": 40}))];
    let screen = explained(&Observation { rows, blocked, ..Observation::default() });
    assert!(
        screen.ends_with("a lock 40% of the time.\n\nWhere it waits, innermost function first:\n  100%  futex < pay\n"),
        "{screen}"
    );
}

#[test]
fn a_quiet_container_is_said_to_be_so_and_none_has_no_screen() {
    let rows = vec![row("app", 1, json!({"running": 25, "disk": 3, "sleep": 72}))];
    let screen = explained(&Observation { rows, ..Observation::default() });
    assert!(screen.ends_with("Nothing stands out: it is asleep 72% of the time, and runs 25%.\n"), "{screen}");
    assert!(Subject::of("web", &Observation::default(), None).is_none());
}

#[test]
fn a_comparison_names_the_largest_excess_and_the_stacks_behind_it() {
    let observation = |running: u64, slow: u64| Observation {
        rows: vec![row("app", 1, json!({"running": running, "sleep": 100 - running}))],
        running: vec![stack("app", &["serve"], "", 10), stack("app", &["sort", "serve"], "", slow)],
        blocked: Vec::new(),
    };
    let observations = [observation(80, 70), observation(10, 0)];
    let [sick, healthy] =
        [("web-1", 0), ("web-2", 1)].map(|(name, at)| Subject::of(name, &observations[at], None).unwrap());
    let screen = sick.comparison(&healthy, 10);
    assert!(
        screen.contains("web-1 is busy on a CPU 80% of the time; web-2, 10%.")
            && screen.ends_with("STACK\n 70%     0%   sort < serve\n"),
        "{screen}"
    );
    assert!(healthy.comparison(&sick, 10).contains("web-1, which is the busier"));
    assert!(sick.comparison(&sick, 10).ends_with("alike.\n"));
}
