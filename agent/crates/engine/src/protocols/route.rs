//! Paths without what is private, and routes without ids.

use super::exchange::PATH_BYTES;

const ID: &[u8] = b"{id}";
const EXTENSION_BYTES: usize = 5;

/// The path of a request's target: without its query, its segments' parameters, and the host and user of a whole URL.
pub(super) fn path_of(target: &[u8]) -> Vec<u8> {
    let mut path: &[u8] = &target[..memchr::memchr2(b'?', b'#', target).unwrap_or(target.len())];
    if !path.starts_with(b"/") {
        path = match memchr::memmem::find(path, b"://").map(|scheme| &path[scheme + 3..]) {
            Some(rest) => memchr::memchr(b'/', rest).map_or(b"/", |slash| &rest[slash..]),
            None => path.rsplit(|&byte| byte == b'@').next().unwrap_or_default(),
        };
    }
    let path: &[u8] = path.get(..PATH_BYTES).unwrap_or(path);
    if !path.contains(&b';') {
        return path.into();
    }
    let segments = path.split(|&byte| byte == b'/').flat_map(|segment| segment.split(|&byte| byte == b';').next());
    segments.collect::<Vec<&[u8]>>().join(&b'/')
}

/// Puts `{id}` for each part between `separators` that looks like one.
pub(super) fn fold(path: &[u8], separators: &[u8]) -> Vec<u8> {
    let mut route: Vec<u8> = Vec::with_capacity(path.len() + ID.len());
    for part in path.split_inclusive(|byte| separators.contains(byte)) {
        let name: &[u8] = part.split_last().filter(|(last, _)| separators.contains(last)).map_or(part, |it| it.1);
        let is_address: bool =
            name.get(1..).is_some_and(|rest| rest.contains(&b'@') || rest.windows(3).any(|it| it == b"%40"));
        let stem: &[u8] = if is_address { name } else { without_extension(name) };
        route.extend_from_slice(if is_address || is_id(stem) { ID } else { stem });
        route.extend_from_slice(&part[stem.len()..]);
    }
    route
}

fn without_extension(name: &[u8]) -> &[u8] {
    let is_extension = |rest: &[u8]| rest.len() <= EXTENSION_BYTES && rest.first().is_some_and(u8::is_ascii_alphabetic);
    name.iter()
        .rposition(|&byte| byte == b'.')
        .filter(|&dot| is_extension(&name[dot + 1..]))
        .map_or(name, |dot| &name[..dot])
}

/// Names such as `v1`, `oauth2` and `sha256` have digits too, but few, and in a short word.
fn is_id(name: &[u8]) -> bool {
    let digits: usize = name.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_code: bool =
        name.len() >= 8 && (name.iter().all(u8::is_ascii_hexdigit) || !name.iter().any(u8::is_ascii_lowercase));
    let is_numbered: bool = name.rsplit(|byte| b"-_".contains(byte)).next().is_some_and(|last| last.len() == digits);
    digits > 0 && (digits >= 4 || is_code || is_numbered || name.len() >= 24)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_no_values() {
        for (target, path) in [
            ("/search?q=secret", "/search"),
            ("/?secret", "/"),
            ("/a;jsessionid=secret/b#secret", "/a/b"),
            ("http://me:secret@shop:80/cart?x=/y", "/cart"),
            ("http://me:secret@shop", "/"),
            ("/go/http://shop/x", "/go/http://shop/x"),
            ("me:secret@shop:443", "shop:443"),
            ("*", "*"),
        ] {
            assert_eq!(path_of(target.as_bytes()), path.as_bytes(), "{target}");
        }
    }

    #[test]
    fn ids_are_folded_and_names_are_not() {
        for (path, route) in [
            ("/cart/7/items/", "/cart/{id}/items/"),
            ("/u/123e4567-e89b-12d3-a456-426614174000", "/u/{id}"),
            ("/product/OLJCESPC7Z", "/product/{id}"),
            ("/c/deadbee1/order-17", "/c/{id}/{id}"),
            ("/img/42.jpg", "/img/{id}.jpg"),
            ("/users/ann@example.com/@me", "/users/{id}/@me"),
            ("/api/v1beta1/oauth2/sha256/index.html", "/api/v1beta1/oauth2/sha256/index.html"),
            ("", ""),
        ] {
            assert_eq!(fold(path.as_bytes(), b"/"), route.as_bytes(), "{path}");
        }
        assert_eq!(fold(b"cart:12:total", b"/:"), b"cart:{id}:total");
    }
}
