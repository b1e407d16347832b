//! Which containers `generate` describes.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use tracelet_core::containers::Selector;

use crate::output::Source;

pub enum Target<'a> {
    /// One container, or the same one in each of a workload's pods.
    Containers(Vec<&'a Source>),
    /// No container matches. It holds the warning that says so.
    Absent(String),
}

/// `running` and `ended` are the containers that `selector` matches. Errors are in the words of the Trace API.
pub fn find<'a>(
    selector: &Selector,
    running: impl Iterator<Item = &'a Source>,
    ended: impl Iterator<Item = &'a Source>,
) -> anyhow::Result<Target<'a>> {
    let namespace = selector.namespaces.join(",");
    let (kind, name) = match (&selector.pod_name, &selector.workload) {
        (Some(pod), _) if !namespace.is_empty() => ("Pod", pod),
        (None, Some(workload)) if !namespace.is_empty() => ("Workload", &workload.name),
        _ => bail!("Missing pod"),
    };
    let has_labels = !selector.labels.is_empty() || !selector.label_expressions.is_empty();
    ensure!(!has_labels, "Seccomp gadget does not support filtering by labels");

    let mut containers: Vec<&Source> = running.collect();
    // Beside running ones, an init container is not meant.
    let meant: BTreeSet<&str> = containers.iter().map(|source| source.container().name.as_str()).collect();
    containers.extend(ended.filter(|source| meant.is_empty() || meant.contains(source.container().name.as_str())));
    containers.sort_by_key(|source| (&source.container().pod.name, &source.container().id));
    let names: BTreeSet<&str> = containers.iter().map(|source| source.container().name.as_str()).collect();
    match (names.len(), &selector.container_name) {
        (0, Some(container)) => Ok(Target::Absent(format!("Container {namespace}/{name}/{container} not found"))),
        (0, None) => Ok(Target::Absent(format!("{kind} {namespace}/{name} not found"))),
        (1, _) => Ok(Target::Containers(containers)),
        _ => bail!("{kind} {namespace}/{name} has several containers: [{}]", Vec::from_iter(names).join(" ")),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tracelet_core::containers::Container;

    use super::*;

    /// A dash marks a container that has ended.
    fn outcome(selector: &Selector, names: &[&str]) -> String {
        let source = |name: &&str| Source::new(Arc::new(Container { name: (*name).into(), ..Container::default() }));
        let (ended, running): (Vec<&str>, Vec<&str>) = names.iter().partition(|name| name.starts_with('-'));
        let ended: Vec<Source> = ended.iter().map(|name| source(&&name[1..])).collect();
        let running: Vec<Source> = running.iter().map(source).collect();
        match find(selector, running.iter(), ended.iter()) {
            Ok(Target::Containers(containers)) => containers.len().to_string(),
            Ok(Target::Absent(warning)) => format!("warning: {warning}"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_checks_come_in_the_order_and_words_of_the_api() {
        let mut selector = Selector { labels: [("a".into(), "b".into())].into(), ..Selector::default() };
        selector.pod_name = Some("web".into());
        assert_eq!(outcome(&selector, &[]), "Missing pod");
        selector.namespaces = vec!["shop".into()];
        assert_eq!(outcome(&selector, &[]), "Seccomp gadget does not support filtering by labels");
        selector.labels.clear();
        assert_eq!(outcome(&selector, &[]), "warning: Pod shop/web not found");
        assert_eq!(outcome(&selector, &["proxy", "app"]), "Pod shop/web has several containers: [app proxy]");
        assert_eq!([outcome(&selector, &["-init", "-app", "app"]), outcome(&selector, &["-app"])], ["2", "1"]);
        selector.container_name = Some("app".into());
        assert_eq!(outcome(&selector, &[]), "warning: Container shop/web/app not found");
        assert_eq!(outcome(&selector, &["app", "app"]), "2");
    }
}
