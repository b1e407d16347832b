//! Traces a pod on a new cluster and explains the death of another, with the commands that a user would type.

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
    const KERNELS: [Kernel; 1] = [Kernel::V6_1];
    eprintln!("Stage 1 of 4: building Tracelet and a Debian guest. The first time, this takes about ten minutes.");
    let build = Build::while_preparing_guest(Profile::Dev, &KERNELS)?;
    eprintln!("Stage 2 of 4: starting a cluster under QEMU.");
    Cluster::temporary("demo", &KERNELS, |cluster| {
        eprintln!("Stage 3 of 4: deploying Tracelet.");
        build.deploy(cluster)?;
        eprintln!("Stage 4 of 4: tracing a pod, and asking why another has died.");
        let show = |line: &str| {
            println!("\n$ {line}");
            let mut shell = Command::new("sh");
            shell.args(["-c", line]).current_dir(checkout());
            let output = shell
                .envs(cluster.kubectl_environment())
                .env("PATH", setup::search_path(&[&Profile::Dev.folder()])?)
                .read()?;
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

        show("kubectl tracelet run blackbox --detach blackbox")?;
        show(&format!("kubectl run worker --image={} --restart=Never -- /bin/cat /etc/shop/worker.conf", image::TEST))?;
        show("kubectl wait --for=jsonpath={.status.events.kept}=1 trace/blackbox --timeout=5m")?;
        show("kubectl delete pod worker")?;
        ensure!(show("kubectl tracelet why worker")?.contains("ENOENT"), "the black box missed the cause");
        Ok(())
    })
}
