//! Addresses and credentials. No error here quotes either.

use async_nats::rustls::ClientConfig;
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::{Error, ErrorKind, Result};

/// It has no `Debug`, since a URL may hold a password.
pub struct Options {
    /// `nats://` or `tls://` URLs.
    pub servers: Vec<String>,
    /// All that the operator gave. With those in the URLs, there may be one.
    pub logins: Vec<Login>,
    /// With it, TLS is required.
    pub tls: Option<ClientConfig>,
    /// Of buckets that do not exist yet. By default 3, or 1 on a lone NATS server.
    pub replicas: Option<usize>,
}

pub enum Login {
    /// The text of a `.creds` file, or of one that starts with an NKey's seed.
    Credentials(String),
    Password {
        user: String,
        password: String,
    },
    Token(String),
}

fn invalid(message: impl Into<String>) -> Error {
    ErrorKind::Invalid.because(message)
}

fn urls(options: &Options) -> Result<Vec<ServerAddr>> {
    let texts = options.servers.iter().flat_map(|list| list.split(',')).map(str::trim);
    let parse = |(index, text): (usize, &str)| {
        let url = text.parse::<ServerAddr>().ok().filter(|url| ["nats", "tls"].contains(&url.scheme()));
        url.filter(|url| url.clone().into_inner().host_str().is_some_and(|host| !host.is_empty())).ok_or_else(
            || {
                invalid(format!(
                    "the cluster's URL number {} is not like nats://HOST:4222 or tls://HOST:4222",
                    index + 1
                ))
            },
        )
    };
    let urls: Vec<_> = texts.filter(|text| !text.is_empty()).enumerate().map(parse).collect::<Result<_>>()?;
    if urls.is_empty() {
        Err(invalid("name a NATS server with `--cluster nats://HOST:4222`, or as `servers` under [cluster]"))
    } else {
        Ok(urls)
    }
}

/// Without any credentials that their URLs hold, so that the client cannot log those.
pub fn servers(options: &Options) -> Result<Vec<ServerAddr>> {
    let bare = |url: ServerAddr| {
        let mut url = url.into_inner();
        let _ = url.set_password(None);
        let _ = url.set_username("");
        ServerAddr::from_url(url).map_err(|error| invalid(error.to_string()))
    };
    urls(options)?.into_iter().map(bare).collect()
}

fn in_url(url: &ServerAddr) -> Option<Login> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = decoded(url.username()?);
    Some(match url.password() {
        Some(password) => Login::Password { user, password: decoded(password) },
        None => Login::Token(user),
    })
}

pub fn settings(options: &Options) -> Result<ConnectOptions> {
    let settings = ConnectOptions::new();
    let in_url = urls(options)?.iter().find_map(in_url);
    let settings = match options.logins.iter().chain(&in_url).collect::<Vec<_>>()[..] {
        [] => settings,
        [Login::Credentials(text)] => match text.lines().next().filter(|line| line.starts_with("SU")) {
            Some(seed) => settings.nkey(seed.into()),
            None => settings.credentials(&format!("{text}\n")).map_err(|_| {
                invalid(
                    "the credentials file holds no user's JWT and seed; give a .creds file, as `nsc` makes",
                )
            })?,
        },
        [Login::Password { user, password }] => settings.user_and_password(user.clone(), password.clone()),
        [Login::Token(token)] => settings.token(token.clone()),
        _ => {
            return Err(invalid(
                "log in to NATS in one way: a credentials file, a user with a password file, a token file, or the URL",
            ));
        }
    };
    Ok(match &options.tls {
        Some(config) => settings.tls_client_config(config.clone()).require_tls(true),
        None => settings,
    })
}
