//! The configuration file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Spanned, Value};
use warpbox_runtime::{Code, Result};

use super::{ClusterConfig, Config, Mode, Tls, values};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    listen: Option<Spanned<Value>>,
    state: Option<PathBuf>,
    operator_key_file: Option<PathBuf>,
    #[serde(default)]
    devices: Vec<Spanned<String>>,
    key_file: Option<PathBuf>,
    compression: Option<Spanned<Value>>,
    #[serde(default)]
    trusted_proxies: Vec<Spanned<String>>,
    tenant_domain: Option<Spanned<Value>>,
    tls: Option<Tls>,
    cluster: Option<ClusterConfig>,
    #[serde(default)]
    limits: BTreeMap<String, Spanned<Value>>,
}

struct Mistake {
    /// Its bytes in the file.
    span: Option<Range<usize>>,
    why: String,
}

impl Config {
    /// Reads the text of the file at `path`. Paths in it are relative to its directory.
    pub fn from_toml(text: &str, path: &Path) -> Result<Self> {
        let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        parse(text, path.parent().unwrap_or(Path::new(""))).map_err(|Mistake { span, why }| {
            let before = text.get(..span.map_or(0, |span| span.start)).unwrap_or(text);
            let index = before.matches('\n').count();
            let line: String = text.lines().nth(index).unwrap_or_default().trim().chars().take(200).collect();
            let is_typeset = line.contains(['\u{a0}', '“', '”', '‘', '’']);
            let hint = if is_typeset {
                "; the line has a curly quote or a no-break space, so retype it"
            } else {
                ""
            };
            let place = format!("{}, line {}", path.display(), index + 1);
            let message = if may_be_secret(text.lines().nth(index).unwrap_or_default()) {
                format!("{place}: {}{hint}", unquoted(&why))
            } else {
                format!("{place}: {why}{hint}\n  | {line}")
            };
            Code::InvalidArgument.because(message.replace(|c: char| c.is_control() && c != '\n', " "))
        })
    }
}

/// A URL may hold a password, and so may a key that someone has guessed at.
fn may_be_secret(line: &str) -> bool {
    let key = line.split(['=', ':']).next().unwrap_or_default().to_lowercase();
    line.contains('@') || ["pass", "token", "secret", "seed", "key"].iter().any(|word| key.contains(word))
}

/// The parser's words, less any of the file's text that could be a URL with a password.
fn unquoted(why: &str) -> String {
    why.split('"').map(|part| if part.contains('@') { "..." } else { part }).collect::<Vec<_>>().join("\"")
}

fn parse(text: &str, directory: &Path) -> std::result::Result<Config, Mistake> {
    let file: File = toml::from_str(text)
        .map_err(|error| Mistake { span: error.span(), why: explain(error.message()) })?;
    let place = |path: &Path| resolve(path, directory);
    let mut config = Config::new(Mode::Tenants {
        state: place(&file.state.unwrap_or("state".into())),
        operator_key_file: place(&file.operator_key_file.unwrap_or("operator.key".into())),
    });
    config.tls = file.tls.map(|tls| Tls { certificate: place(&tls.certificate), key: place(&tls.key) });
    config.cluster = file.cluster;
    if let Some(cluster) = &mut config.cluster {
        for path in cluster.paths() {
            *path = place(path);
        }
    }
    if let Some(listen) = &file.listen {
        config.listen = scalar("listen", listen, values::address)?;
    }
    config.limits.cells.key_file = file.key_file.as_deref().map(place);
    if let Some(value) = &file.compression {
        config.limits.cells.compression = scalar("compression", value, |text| Ok(text.parse()?))?;
    }
    for device in &file.devices {
        config.devices.push(
            values::devices(device.get_ref()).map_err(|why| Mistake { span: Some(device.span()), why })?,
        );
    }
    for proxy in &file.trusted_proxies {
        let network =
            values::network(proxy.get_ref()).map_err(|why| Mistake { span: Some(proxy.span()), why })?;
        config.door.trusted_proxies.push(network);
    }
    if let Some(domain) = &file.tenant_domain {
        config.door.tenant_domain = Some(scalar("tenant-domain", domain, values::domain)?);
    }
    for (name, value) in &file.limits {
        scalar(name, value, |text| config.limits.set(name, text))?;
    }
    Ok(config)
}

/// No shell reads the file, and nobody wants their state in a directory called `~`.
fn resolve(path: &Path, directory: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => directory.join(path),
    }
}

/// Numbers may go with or without quotes.
fn scalar<T>(
    name: &str,
    value: &Spanned<Value>,
    read: impl FnOnce(&str) -> std::result::Result<T, String>,
) -> std::result::Result<T, Mistake> {
    let read = match value.get_ref() {
        Value::String(text) => read(text),
        Value::Integer(number) => read(&number.to_string()),
        other => {
            Err(format!("`{name}` takes a whole number or text in quotes, not this {}", other.type_str()))
        }
    };
    read.map_err(|why| Mistake { span: Some(value.span()), why })
}

/// Adds a remedy to the parser's words where they lack one. Its errors have no kinds, only this text.
fn explain(message: &str) -> String {
    let unknown = message.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    let remedy = if unknown.is_some_and(|name| super::Limits::names().contains(&name)) {
        "; it is a limit, so put it under a line that reads [limits]"
    } else if message.ends_with("expected a sequence") {
        "; write a list, in [ and ]"
    } else if message.starts_with("duplicate key") {
        "; keep one of the two"
    } else {
        ""
    };
    format!("{message}{remedy}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config> {
        Config::from_toml(text, Path::new("etc/warpbox.toml"))
    }

    #[test]
    fn an_empty_file_is_private_and_on_loopback() {
        let config = read("").unwrap();
        assert!(config.listen.ip().is_loopback());
        assert!(matches!(config.mode, Mode::Tenants { state, .. } if state == Path::new("etc/state")));
    }

    #[test]
    fn a_tilde_is_the_home_directory() {
        let tls = read("[tls]\ncertificate = '~/a.pem'\nkey = '~b/c'").unwrap().tls.unwrap();
        assert_eq!(
            [tls.certificate, tls.key],
            [std::env::home_dir().unwrap().join("a.pem"), "etc/~b/c".into()]
        );
    }

    #[test]
    fn a_file_from_windows_is_read() {
        let text = "\u{feff}listen = 9000\r\n[limits]\r\nbody-size = \"1 MiB\"\r\nspares = \"0\"\r\n\r\n\r\n";
        let config = read(text).unwrap();
        assert_eq!(config.listen.to_string(), "127.0.0.1:9000");
        assert_eq!((config.limits.tenant.body_size, config.limits.cells.spares), (1 << 20, 0));
    }

    #[test]
    fn the_example_of_the_manual_is_read() {
        let manual = include_str!("../../../../../docs/serving.md");
        let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
        assert!(read(example).unwrap().tls.is_some());
    }

    #[test]
    fn the_example_for_a_cluster_is_read() {
        let manual = include_str!("../../../../../docs/cluster.md");
        let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
        assert_eq!(read(example).unwrap().cluster.unwrap().ca_file.unwrap(), Path::new("etc/ca.pem"));
    }

    #[test]
    fn a_mistake_does_not_show_a_password() {
        for line in [
            "servers = \"nats://a:hush@b\"",
            "servers = [nats://a:hush@b]",
            "password = \"hush\"",
            "operator-key = \"hush\"",
            "Pass: hush",
        ] {
            let error = read(&format!("[cluster]\n{line}")).err().unwrap().to_string();
            assert!(error.contains("line 2") && !error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn a_mistake_is_shown_with_its_line_and_a_remedy() {
        for (text, line, words) in [
            ("\r\nlistn = 1", 2, "expected one of `listen`"),
            ("gpu-memory = \"1GiB\"", 1, "under a line that reads [limits]"),
            ("[limits]\n\ngpu_memory = \"1GiB\"", 3, "expected one of: gpu-memory"),
            ("[limits]\ngpu-memory = 4GiB", 2, "quoted"),
            ("[limits]\ngpu-memory = \"lots\"", 2, "such as 512MiB"),
            ("[limits]\nrequest-timeout = 30", 2, "such as 500ms"),
            ("[limits]\nconnections = -1", 2, "from 1 to"),
            ("[limits]\nconnections = 1.5", 2, "a whole number"),
            ("[limits]\nheader-size = 1", 2, "from 1.0 KiB"),
            ("\rlisten =\u{a0}80", 2, "retype it"),
            ("devices = \"cpu\"", 1, "write a list"),
            ("devices = [\n\"cpu\",\n\"gpu\"]", 3, "`cuda:N`"),
            ("trusted-proxies = [\"proxy.example.com\"]", 1, "10.0.0.0/8"),
            ("tenant-domain = \"https://fn.example.com\"", 1, "no scheme"),
            ("listen = \":80\"", 1, "127.0.0.1:8080"),
            ("\n[tls]\nkey = \"k\"", 2, "`certificate`"),
            ("state = \"a\"\nstate = \"b\"", 2, "keep one"),
        ] {
            let error = read(text).err().unwrap().to_string();
            assert!(
                error.contains(&format!("warpbox.toml, line {line}:")) && error.contains(words),
                "{error}"
            );
        }
    }
}
