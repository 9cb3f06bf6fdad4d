//! Addresses, credentials and TLS. No error here quotes a URL, or what a file holds.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::{Error, ErrorKind, Options, Result};

const FILE_SIZE: u64 = 1 << 20;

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
    match urls.is_empty() {
        true => Err(invalid(
            "name a NATS server with `--cluster nats://HOST:4222`, or as `servers` under [cluster]",
        )),
        false => Ok(urls),
    }
}

/// Without any credentials that their URLs hold, so that the client cannot log those.
pub fn servers(options: &Options) -> Result<Vec<ServerAddr>> {
    let bare = |url: ServerAddr| {
        let mut url = url.into_inner();
        let _ = (url.set_password(None), url.set_username(""));
        ServerAddr::from_url(url).map_err(|error| invalid(error.to_string()))
    };
    urls(options)?.into_iter().map(bare).collect()
}

pub fn settings(options: &Options) -> Result<ConnectOptions> {
    let in_url = urls(options)?.into_iter().find(|url| url.username().is_some());
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let settings = ConnectOptions::new();
    let Options { credentials_file, user, password_file, token_file, .. } = options;
    let settings = match (credentials_file, (user, password_file), token_file, in_url) {
        (None, (None, None), None, None) => settings,
        (Some(path), (None, None), None, None) => match read(path)?.trim() {
            seed if seed.starts_with("SU") => settings.nkey(seed.into()),
            text => settings.credentials(&format!("{text}\n")).map_err(|_| {
                invalid(format!("{path:?} holds no user's JWT and seed; give a .creds file, as `nsc` makes"))
            })?,
        },
        (None, (Some(user), Some(path)), None, None) => {
            settings.user_and_password(user.clone(), secret(path)?)
        }
        (None, (None, None), Some(path), None) => settings.token(secret(path)?),
        (None, (None, None), None, Some(url)) => {
            let name = decoded(url.username().unwrap_or_default());
            match url.password() {
                Some(password) => settings.user_and_password(name, decoded(password)),
                None => settings.token(name),
            }
        }
        _ => {
            return Err(invalid(
                "log in to NATS in one way: a credentials file, a user with a password file, a token file, or the URL",
            ));
        }
    };
    Ok(match tls(options)? {
        Some(config) => settings.tls_client_config(config).require_tls(true),
        None => settings,
    })
}

fn tls(Options { ca_file, certificate, key, .. }: &Options) -> Result<Option<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    match ca_file {
        Some(path) => roots.add_parsable_certificates(certificates(path)?),
        None if certificate.is_none() && key.is_none() => return Ok(None),
        None => roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    };
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let builder =
        builder.with_safe_default_protocol_versions().map_err(|error| invalid(error.to_string()))?;
    let builder = builder.with_root_certificates(roots);
    match (certificate, key) {
        (None, None) => Ok(Some(builder.with_no_client_auth())),
        (Some(certificate), Some(key)) => {
            let secret = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes());
            let secret = secret.map_err(|_| no_section(key, "PRIVATE KEY"))?;
            builder.with_client_auth_cert(certificates(certificate)?, secret).map(Some).map_err(|error| {
                invalid(format!("cannot use the key {key:?} with the certificate {certificate:?}: {error}"))
            })
        }
        _ => Err(invalid("give both the certificate and the key that this node shows to NATS, or neither")),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(read(path)?.as_bytes()).map(|one| one.ok()).collect();
    found.filter(|found| !found.is_empty()).ok_or_else(|| no_section(path, "CERTIFICATE"))
}

fn no_section(path: &Path, section: &str) -> Error {
    invalid(format!("{path:?} has no whole `BEGIN {section}` section; give a PEM file that is not encrypted"))
}

fn secret(path: &Path) -> Result<String> {
    let secret = Some(read(path)?.trim().to_owned()).filter(|text| !text.is_empty() && !text.contains('\n'));
    secret.ok_or_else(|| invalid(format!("{path:?} must hold the secret alone, on one line")))
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(FILE_SIZE).read_to_string(&mut text));
    read.map_err(|error| invalid(format!("cannot read {path:?}: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
