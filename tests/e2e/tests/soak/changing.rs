//! A CustomGadget that is edited as the faults strike, under a Trace that starts by itself.

use tracelet_e2e::*;

const FILES: usize = 10;

pub struct Changing {
    trace: Trace,
    gadget: Declared,
    pod: Pod,
    /// The number in its summary, and the one in the name of its field.
    edits: (u32, u32),
}

fn spec((summary, field): (u32, u32)) -> Value {
    let probe = json!({"function": "vfs_unlink", "fields": {format!("file{field}"): "dentry.d_name.name"}});
    json!({"summary": format!("Edit {summary}."), "probes": [probe]})
}

impl Changing {
    pub fn start(pod: &Pod) -> Self {
        let gadget = Declared::create("changing", spec((0, 0)));
        let trace = Trace::of(&gadget.name).on(any_node()).pod(pod).spec(json!({"runMode": "Auto"})).create();
        trace.wait_for_status(json!({"state": "Started"}));
        Self { trace, gadget, pod: pod.clone(), edits: (0, 0) }
    }

    /// A new field begins a new run, and a new summary does not.
    pub fn edit(&mut self, random: &mut fastrand::Rng) {
        self.edits = (self.edits.0 + 1, self.edits.1 + random.u32(..2));
        api::patch(&self.gadget.object.0, &json!({"spec": spec(self.edits)}));
    }

    /// The run is that of the newest edit, and has each deletion of this round once.
    pub fn check(&self, round: usize) {
        let field = format!("file{}", self.edits.1);
        let outline = json!({"summary": spec(self.edits)["summary"], "fields": {&field: {}}});
        self.trace.wait_for_status(json!({"state": "Started", "run": {"spec": {"customGadget": outline}}}));
        let names: Vec<String> = (0..FILES).map(|file| format!("round-{round}-{file}")).collect();
        self.pod.sh(&format!("cd /dev/shm; touch {0}; rm {0}", names.join(" ")));
        self.trace.wait_for_event(json!({&field: names.last()}));
        let files = self.trace.events().into_iter().map(|event| event[&field].as_str().unwrap().to_owned());
        assert_eq!(Vec::from_iter(files.filter(|name| name.starts_with(&format!("round-{round}-")))), names);
    }
}
