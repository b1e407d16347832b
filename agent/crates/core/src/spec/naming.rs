//! Where a Trace in ExternalResource mode may create objects.

use crate::messages::quoted;

/// Leaves room for a suffix within the 253 bytes of a name.
pub const MAX_STEM_BYTES: usize = 240;

/// Where the objects go and what they are called: the checked form of `spec.output`.
pub struct Naming {
    /// The namespace that the objects are created in.
    pub namespace: String,
    /// Without one, objects are named after their pod.
    pub prefix: Option<String>,
    /// Whether the Trace is a tenant's, and so may create nothing cluster-scoped.
    pub tenant: bool,
}

impl Naming {
    /// `home` is the Trace's namespace. A `tenant` is confined to it.
    pub fn new(output: Option<&str>, home: &str, tenant: bool) -> Result<Self, String> {
        let (namespace, prefix) = match output.map(|output| (output, output.split_once('/'))) {
            Some((_, Some((namespace, name)))) => (namespace, Some(name)),
            Some((name, None)) => (home, Some(name)),
            None => (home, None),
        };
        let typed = quoted(output.unwrap_or_default());
        if output.is_some() && !(is_name(namespace) && prefix.is_some_and(is_name)) {
            return Err(format!("output {typed} is not <name> or <namespace>/<name> (a-z, 0-9, - and .)"));
        }
        if tenant && namespace != home {
            return Err(format!("output {typed} names another namespace, and {home:?} is not an admin namespace"));
        }
        Ok(Self { namespace: namespace.to_owned(), prefix: prefix.map(str::to_owned), tenant })
    }
}

fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= MAX_STEM_BYTES && text.starts_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_names_only_its_own_namespace() {
        assert!(Naming::new(Some("shop/web"), "shop", true).is_ok());
        assert!(Naming::new(Some("bank/web"), "shop", true).is_err());
        assert_eq!(Naming::new(Some("bank/web"), "gadget", false).unwrap().namespace, "bank");
    }

    #[test]
    fn an_output_cannot_reach_into_the_request_path() {
        for output in ["../web", "a/b/c", "/web", "shop/", "shop?x=1/web", "Web"] {
            assert!(Naming::new(Some(output), "gadget", false).is_err(), "{output}");
        }
    }
}
