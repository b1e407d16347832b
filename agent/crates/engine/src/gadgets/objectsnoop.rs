//! It loads nothing: the tracer runs a gadget of the whole cluster from a feed of objects.

use tracelet_core::gadgets::objectsnoop::GADGET;

use crate::tracer::Implementation;

pub static IMPLEMENTATION: Implementation = Implementation {
    // A connection for each kind, and the queue.
    handler_bytes: 32 << 20,
    ..Implementation::of(&GADGET)
};

/// Each record is a change's API version, kind, namespace, name, generation and manager, between spaces.
#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &crate::output::Source, output: &mut crate::output::Output) {
    for record in records {
        let text = String::from_utf8_lossy(record);
        let mut words = text.split(' ');
        let [api_version, kind, namespace, name, generation, manager] =
            [(); 6].map(|()| words.next().unwrap_or_default().to_owned());
        let generation: i64 = generation.parse().unwrap_or_default();
        let change = crate::tracer::Change {
            time: 0,
            operation: "changed",
            api_version,
            kind,
            namespace,
            name,
            generation,
            manager,
        };
        output.event(source, change.time, |event| change.write(event));
    }
}
