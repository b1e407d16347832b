//! Runs the commands of the tour and of the recipes, as their reader would.

mod page;

use std::fs;
use std::process::Command;

use page::{Page, Step};
use tracelet_e2e::*;

const NAMESPACE: &str = "shop";
const MANIFEST: &str = "deploy/tour/shop.yaml";
/// The tour's last section, which comes after the recipes here.
const CLEAN_UP: &str = "## Clean up";

/// For each command whose output a page shows: a part of the command, and what it must print. On the page that too.
const SHOWN: [(&str, &str); 8] = [
    ("why deploy/worker", "could not open /etc/shop/worker.conf (ENOENT)"),
    ("why deploy/web -d 5s", "of the time by its limit of 200m"),
    ("run opensnoop", "/etc/shop/flags"),
    ("run requests", "/cart/{id}"),
    ("get trace programs", "/bin/cat"),
    ("why web-", "Before the end:"),
    ("why deploy/web -d 10s", "Where it runs, innermost function first:"),
    ("tracelet doctor", "node-1"),
];

/// The reader's shell, in a folder and with a kubeconfig of its own.
struct Reader(tempfile::TempDir);

impl Reader {
    /// The nodes cannot pull an image, so the tour's application gets the one that they have.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let manifest = fs::read_to_string(checkout().join(MANIFEST)).unwrap().replace("busybox:1.37", IMAGE);
        fs::create_dir_all(folder.path().join(MANIFEST).parent().unwrap()).unwrap();
        fs::write(folder.path().join(MANIFEST), manifest).unwrap();
        fs::write(folder.path().join("kubeconfig"), kubectl(&["config", "view", "--flatten"])).unwrap();
        Self(folder)
    }

    fn try_sh(&self, script: &str) -> Outcome {
        let mut shell = Command::new("bash");
        shell.args(["-eo", "pipefail", "-c", script]).current_dir(&self.0);
        try_run(shell.env("KUBECONFIG", self.0.path().join("kubeconfig")), "")
    }

    /// `names` puts this cluster's in the place of those that the page has.
    fn follow(&self, Step { script, shown }: &Step, names: &[(&str, &str)]) {
        let own: String = names.iter().fold(script.clone(), |script, (theirs, own)| script.replace(theirs, own));
        let Some(shown) = shown else {
            return println!("$ {own}\n{}", self.try_sh(&own).expect_success(&own));
        };
        let (_, expected) = SHOWN.iter().find(|(command, _)| script.contains(command)).expect(script);
        // The reader takes longer than this test does to get from one command to the next.
        let printed: String = eventually(&format!("{expected:?} from {own}"), || {
            let outcome = self.try_sh(&format!("({own}) 2>&1"));
            if outcome.succeeded() && outcome.stdout.contains(expected) {
                Ok(outcome.stdout)
            } else {
                Err(outcome.stdout)
            }
        });
        println!("$ {own}\n{printed}");
        assert!(shown.contains(expected), "the page does not show {expected:?} after {script}");
    }

    fn pods(&self, app: &str) -> Vec<String> {
        let names = self.try_sh(&format!("kubectl get pods -l app={app} -o jsonpath='{{.items[*].metadata.name}}'"));
        names.expect_success("listing pods").split(' ').map(String::from).collect()
    }
}

#[test]
fn the_tour_and_the_recipes_work_as_they_are_written() {
    let (reader, namespace) = (Reader::new(), format!("/api/v1/namespaces/{NAMESPACE}"));
    api::delete(&namespace);
    let _namespace = api::Temporary(namespace.clone());
    let (tour, clean_up) = Page::read("tour.md").split_at(CLEAN_UP);
    tour.steps().iter().for_each(|step| reader.follow(step, &[]));
    assert!(fs::read_to_string(reader.0.path().join("cpu.svg")).unwrap().contains("sha256sum"));

    let (dead, web) = (reader.pods("worker").remove(0), reader.pods("web"));
    reader.try_sh("kubectl delete deploy/worker --cascade=foreground").expect_success("deleting the worker");
    let names = [
        ("web-5b8bdb69c9-5rcq8", &*dead),
        ("SLOW_POD", &web[0]),
        ("OTHER_POD", &web[1]),
        ("deploy/coredns -n kube-system", "ds/gadget -n gadget"),
    ];
    let recipes: Vec<Step> = Page::read("recipes.md").steps();
    assert!(recipes.len() > 20, "the page's commands were not found");
    recipes.iter().for_each(|step| reader.follow(step, &names));

    clean_up.steps().iter().for_each(|step| reader.follow(step, &[]));
    assert!(api::find(&namespace).is_none());
}
