//! Traces a pod on a new cluster with the commands that a user would type.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::binaries::Profile;
use crate::cluster::Cluster;
use crate::deploy::Build;
use crate::guest::Kernel;
use crate::paths::checkout;
use crate::shell::Run;
use crate::{image, setup};

const TRACE: &str = "\
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata: {name: web, namespace: default}
spec:
  node: node-1
  gadget: execsnoop
  filter:
    labels: {app: web}";

pub fn run() -> Result<()> {
    let build = Build::while_preparing_guest(Profile::Dev)?;
    Cluster::temporary("demo", &[Kernel::V6_1], |cluster| {
        build.deploy(cluster)?;
        let show = |line: &str| {
            println!("\n$ {line}");
            let mut shell = Command::new("sh");
            shell.args(["-c", line]).current_dir(checkout());
            let output = shell.envs(cluster.kubectl_environment()).env("PATH", setup::search_path(&[])?).read()?;
            print!("{output}");
            anyhow::Ok(output)
        };
        show("kubectl get pods -n gadget")?;
        show(&format!("kubectl run web --image={} --labels=app=web", image::TEST))?;
        show("kubectl wait --for=condition=Ready pod/web --timeout=5m")?;
        show(&format!("kubectl apply -f - <<END\n{TRACE}\nEND"))?;
        show("kubectl annotate trace web gadget.kinvolk.io/operation=start")?;
        show("kubectl wait --for=condition=Running trace/web --timeout=2m")?;
        show("kubectl exec web -- /bin/sh -c '/bin/cat /etc/passwd; /bin/missing || true'")?;
        show("kubectl annotate trace web gadget.kinvolk.io/operation=stop")?;
        show("kubectl wait --for=jsonpath={.status.state}=Stopped trace/web --timeout=2m")?;
        show("kubectl get traces")?;
        let events = show("kubectl get trace web -o jsonpath='{.status.output}'")?;
        ensure!(events.contains("/bin/cat"), "the Trace missed the pod's commands");
        Ok(())
    })
}
