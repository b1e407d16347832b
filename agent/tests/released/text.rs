//! `tracelet::text` as it was released.

fn quoted(value: &str) -> String {
    tracelet::text::quoted(value)
}
fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    tracelet::text::nearest(typed, candidates)
}
fn until_nul(bytes: &[u8]) -> &[u8] {
    tracelet::text::until_nul(bytes)
}
