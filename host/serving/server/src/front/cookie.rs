//! Narrowing where a `Set-Cookie` line applies. It is split as browsers split it (RFC 6265, section 5.2):
//! at every semicolon, whatever the quotes.

/// Browsers ignore a longer attribute, and would then choose a path themselves.
const MAX_PATH: usize = 1024;

/// The cookie for its own host alone.
pub fn without_domain(line: &[u8]) -> Vec<u8> {
    without(line, &["domain"])
}

/// The cookie for its own host, and for no path outside `prefix`. None if it cannot be so.
pub fn within(prefix: &str, line: &[u8]) -> Option<Vec<u8>> {
    if needs_whole_host(line) {
        return None;
    }
    let attributes = line.split(|byte| *byte == b';').skip(1).map(name_and_value);
    let asked = attributes.filter(|(name, _)| name.eq_ignore_ascii_case(b"path")).last();
    let asked = asked.map_or(&b"/"[..], |(_, path)| path);
    let mut confined = without(line, &["domain", "path"]);
    confined.extend(b"; Path=");
    confined.extend(path_within(prefix.as_bytes(), asked));
    Some(confined)
}

/// Browsers take a cookie with such a name only with `Path=/`.
pub fn needs_whole_host(line: &[u8]) -> bool {
    let start = line.trim_ascii_start().first_chunk::<7>();
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"__Host-"))
}

/// A function that knows of its prefix gives the client's path, and any other gives the path that it sees.
fn path_within(prefix: &[u8], asked: &[u8]) -> Vec<u8> {
    let path = if covers(prefix, asked) {
        asked.to_vec()
    } else if asked.starts_with(b"/") && !covers(asked, prefix) {
        [prefix, asked].concat()
    } else {
        prefix.to_vec()
    };
    if path.len() <= MAX_PATH { path } else { prefix.to_vec() }
}

/// Whether a cookie with the path `outer` is sent to `inner`.
fn covers(outer: &[u8], inner: &[u8]) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/") || outer.ends_with(b"/"))
}

fn without(line: &[u8], names: &[&str]) -> Vec<u8> {
    let mut parts = line.split(|byte| *byte == b';');
    let mut kept = parts.next().unwrap_or_default().to_vec();
    for attribute in parts {
        let (name, _) = name_and_value(attribute);
        if !names.iter().any(|unwanted| name.eq_ignore_ascii_case(unwanted.as_bytes())) {
            kept.push(b';');
            kept.extend(attribute);
        }
    }
    kept
}

fn name_and_value(attribute: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = attribute.splitn(2, |byte| *byte == b'=').map(<[u8]>::trim_ascii);
    let name = halves.next().unwrap_or_default();
    (name, halves.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cookie_leaves_its_prefix() {
        let long = format!("a=b; Path=/{}", "x".repeat(MAX_PATH));
        for (line, confined) in [
            ("a=b", "a=b; Path=/t/f"),
            ("a=b; Path=/; Secure", "a=b; Secure; Path=/t/f"),
            ("a=b;\tpAtH = /t ; DOMAIN=example.com", "a=b; Path=/t/f"),
            ("a=b; Path=/t/f/x; Path=/", "a=b; Path=/t/f"),
            ("a=b; Path=/t/f/x", "a=b; Path=/t/f/x"),
            ("a=b; Path=/t/fx", "a=b; Path=/t/f/t/fx"),
            ("a=b; Path=/admin", "a=b; Path=/t/f/admin"),
            ("a=b; Path", "a=b; Path=/t/f"),
            ("a=\"b; Path=/\"", "a=\"b; Path=/t/f/\""),
            ("path=/", "path=/; Path=/t/f"),
            (&long, "a=b; Path=/t/f"),
        ] {
            assert_eq!(String::from_utf8(within("/t/f", line.as_bytes()).unwrap()).unwrap(), confined);
        }
        assert_eq!(within("/t/f", b" __host-a=b; Secure; Path=/"), None);
    }
}
