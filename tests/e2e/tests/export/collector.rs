//! A pod that runs tests/programs/collector.py, and the Secret that lets the agents in.

use tracelet_e2e::*;

use super::program;

const SECRETS: &str = "/api/v1/namespaces/gadget/secrets";
/// One certificate serves both ends.
const SCRIPT: &str = "cd /dev/shm; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    openssl req -config /dev/null -x509 $key -subj /CN=authority -addext basicConstraints=CA:TRUE -keyout ca.key -out ca.crt
    openssl req -config /dev/null -x509 $key -subj /CN=collector -addext subjectAltName=IP:$ADDRESS -CA ca.crt -CAkey ca.key \
        -keyout tls.key -out tls.crt
    touch received
    while true; do [ -e away ] || python3 /opt/collector.py; sleep 1; done";

pub struct Collector {
    pod: Pod,
    _secret: api::Temporary,
}

impl Collector {
    pub fn start(namespace: &Namespace, token: &str) -> Self {
        let mut object = program(namespace, "collector", SCRIPT).into_json();
        let address = json!({"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        object["spec"]["containers"][0]["env"].as_array_mut().unwrap().push(address);
        api::create(&api::pods(&namespace.name), &object);
        let pod = Pod::named(&namespace.name, "collector");
        pod.wait_for_log("listening");
        // As `echo` would save it.
        let mut data = json!({"authorization": format!("Bearer {token}\n")});
        for file in ["ca.crt", "tls.crt", "tls.key"] {
            data[file] = json!(pod.exec(&["/bin/cat", &format!("/dev/shm/{file}")]));
        }
        api::delete(&format!("{SECRETS}/tracelet-otlp"));
        Self {
            pod,
            _secret: api::temporary(SECRETS, &json!({"metadata": {"name": "tracelet-otlp"}, "stringData": data})),
        }
    }

    /// The port decides between gRPC and HTTP.
    pub fn exporter(&self, port: u16) -> Exporter {
        let endpoint = format!("https://{}:{port}", self.pod.ipv4());
        Exporter::create(json!({"otlp": {"endpoint": endpoint, "secret": "tracelet-otlp"}}))
    }

    /// What it has got from this Trace, once that is `enough`.
    #[track_caller]
    pub fn received(&self, trace: &Trace, enough: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually("the records", || {
            let text = self.pod.exec(&["/bin/cat", "/dev/shm/received"]);
            let mut all = json_lines(&text[..text.rfind('\n').unwrap_or(0)]);
            all.retain(|record| record["scope"]["tracelet.trace.name"] == trace.name);
            if enough(&all) {
                Ok(all)
            } else {
                Err(format!("{}, the last {:?}; {}", all.len(), all.last(), self.pod.logs()))
            }
        })
    }

    pub fn leave(&self) {
        self.pod.sh("touch /dev/shm/away; kill $(pidof python3)");
    }

    pub fn come_back(&self) {
        self.pod.sh("rm /dev/shm/away");
    }
}
