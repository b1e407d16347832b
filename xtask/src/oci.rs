//! One OCI index for the images of several architectures, as an archive in the OCI image layout.

use anyhow::Result;
use serde_json::{Value, json};

use crate::archive::{Archive, gzip};
use crate::image::Image;
use crate::paths::sha256;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// `name` is what a runtime calls it once it is imported, such as `localhost/tracelet:dev`.
pub fn archive(name: &str, images: &[Image]) -> Result<Vec<u8>> {
    let mut archive = Archive::new();
    let mut manifests: Vec<Value> = Vec::new();
    for image in images {
        let config: Value = add_blob(&mut archive, CONFIG, image.config.as_bytes())?;
        let layer: Value = add_blob(&mut archive, LAYER, &gzip(&image.layer)?)?;
        let manifest: Value = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let descriptor = manifests.push_mut(add_blob(&mut archive, MANIFEST, manifest.to_string().as_bytes())?);
        descriptor["platform"] = json!({"os": "linux", "architecture": image.architecture.name()});
    }
    // The layout's own index lists what has a name, so that of the platforms lies one level below.
    let mut named: Value = add_blob(&mut archive, INDEX, index(manifests).as_bytes())?;
    let tag: &str = name.rsplit(':').next().unwrap_or(name);
    named["annotations"] = json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": tag});
    archive.file("index.json", 0o644, index(vec![named]))?;
    archive.file("oci-layout", 0o644, json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    archive.finish()
}

fn index(manifests: Vec<Value>) -> String {
    json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).to_string()
}

/// Gives its descriptor.
fn add_blob(archive: &mut Archive, media_type: &str, content: &[u8]) -> Result<Value> {
    let digest: String = sha256(content);
    archive.file(&format!("blobs/sha256/{digest}"), 0o644, content)?;
    Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": content.len()}))
}
