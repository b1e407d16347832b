mod filters;
mod kinds;
mod short_lived;

use tracelet_e2e::Value;

/// For each exec: its container's name, then its arguments, all in one line.
fn commands(events: &[Value]) -> Vec<String> {
    let command = |event: &Value| {
        let words = [&event["k8s"]["containerName"]].into_iter().chain(event["args"].as_array().unwrap());
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    events.iter().map(command).collect()
}
