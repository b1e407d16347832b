//! Which proxy leads to the API server, by the rules of Go's standard library, which are kubectl's.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context as _;
use http::Uri;
use ipnet::IpNet;

pub const EXCEPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// `own` is the cluster's `proxy-url`, to which no exception applies.
pub fn choose(
    own: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    let first_set = |names: [&str; 2]| names.into_iter().filter_map(&variable).find(|value| !value.trim().is_empty());
    let is_plain: bool = server.scheme_str() == Some("http");
    let names: [&str; 2] = if is_plain { ["HTTP_PROXY", "http_proxy"] } else { ["HTTPS_PROXY", "https_proxy"] };
    let host: String = server.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let port: u16 = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
    let is_local: bool = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exceptions: String = first_set(EXCEPTIONS).unwrap_or_default().to_ascii_lowercase();
    let is_direct: bool = is_local || exceptions.split(',').any(|exception| covers(exception.trim(), &host, port));

    let chosen =
        own.filter(|own| !own.is_empty()).map(String::from).or_else(|| first_set(names).filter(|_| !is_direct));
    let parse = |proxy: String| {
        let scheme: &str = if proxy.contains("://") { "" } else { "http://" };
        // The text is left out, since it may hold a password.
        format!("{scheme}{}", proxy.trim()).parse().context("the proxy's address is not a URL")
    };
    chosen.map(parse).transpose()
}

fn covers(exception: &str, host: &str, port: u16) -> bool {
    let address: Option<IpAddr> = host.parse().ok();
    if let Ok(network) = exception.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    if let Ok(one) = exception.parse::<IpAddr>() {
        return address == Some(one);
    }
    if let Ok(one) = exception.parse::<SocketAddr>() {
        return address == Some(one.ip()) && port == one.port();
    }
    let (domain, only_port): (&str, &str) = exception.split_once(':').unwrap_or((exception, ""));
    // A leading dot leaves out the domain itself.
    let is_within: bool = match domain.strip_prefix("*.").or(domain.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}"))),
    };
    exception == "*" || (is_within && (only_port.is_empty() || only_port == port.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(own: Option<&str>, server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into());
        choose(own, &server.parse().unwrap(), variable).unwrap().map(|proxy| proxy.to_string())
    }

    #[test]
    fn exceptions_cover_what_they_do_for_kubectl() {
        for (server, exceptions, is_direct) in [
            ("https://api.eks.example", "eks.example", true),
            ("https://api.eks.example", "a.test, .EKS.example,", true),
            ("https://api.eks.example", "*.eks.example", true),
            ("https://eks.example", ".eks.example", false),
            ("https://weeks.example", "eks.example,,", false),
            ("https://eks.example:6443", "eks.example:6443", true),
            ("https://eks.example", "eks.example:6443", false),
            ("https://192.0.2.7", "<local>,192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://192.0.2.7", "192.0.2.8", false),
            ("https://[2001:db8::7]", "2001:db8::7", true),
            ("https://eks.example", "a.test,*", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost", "", true),
        ] {
            let proxy = chosen(None, server, &[("HTTPS_PROXY", "http://proxy.test:3128"), ("no_proxy", exceptions)]);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_comes_first_and_a_scheme_may_be_left_out() {
        let variables = [("https_proxy", " proxy.test:3128 "), ("HTTP_PROXY", "plain.test"), ("NO_PROXY", "a.test")];
        assert_eq!(chosen(Some("socks5://own.test:1"), "https://a.test", &variables).unwrap(), "socks5://own.test:1/");
        assert_eq!(chosen(None, "https://b.test", &variables).unwrap(), "http://proxy.test:3128/");
        assert_eq!(chosen(None, "http://b.test", &variables).unwrap(), "http://plain.test/");
    }
}
