//! Requests to the admin API, each on a connection of its own.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{self, CertificateError, OtherError};
use warpbox_runtime::{Code, Error, Result};
use warpbox_server::api::{PREFIX, Refusal};

use super::endpoint::{Endpoint, Outgoing};
use crate::terminal::plain;

/// For connecting, and for a request that only reads. A change may have to wait for a compiler.
const PATIENCE: Duration = Duration::from_secs(30);
const ANSWER_SIZE: usize = 256 << 20;

pub struct Client {
    pub endpoint: Endpoint,
    tls: Option<TlsConnector>,
    authorization: Option<HeaderValue>,
    /// Where the key is from.
    source: String,
}

impl Client {
    pub fn new(
        endpoint: Endpoint,
        key: Option<&str>,
        source: String,
        ca_file: Option<&Path>,
    ) -> Result<Self> {
        let header = |key| {
            HeaderValue::from_str(&format!("Bearer {key}")).map_err(|_| {
                Code::InvalidArgument.because("a key is one line of text; give it alone, as it was printed")
            })
        };
        let mut tls = None;
        if endpoint.is_tls {
            let config = warpbox_server::tls_client(ca_file, None)?;
            tls = Some(TlsConnector::from(Arc::new(config)));
        }
        Ok(Self { endpoint, tls, authorization: key.map(header).transpose()?, source })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(&self.request(Method::GET, path, None, Outgoing::default()).await?)
    }

    pub async fn exists(&self, path: &str) -> Result<bool> {
        let (status, _) = self.exchange(Method::HEAD, path, None, Outgoing::default()).await?;
        Ok(status.is_success())
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.parse(&self.send_json(method, path, body).await?)
    }

    /// The same, for a route that answers with no JSON.
    pub async fn send_json(&self, method: Method, path: &str, body: &impl Serialize) -> Result<Bytes> {
        let json = serde_json::to_vec(body).map_err(|error| Code::Other.because(error.to_string()))?;
        let body = Full::new(json.into()).map_err(|never| match never {}).boxed_unsync();
        self.request(method, path, Some("application/json"), body).await
    }

    pub async fn upload(&self, path: &str, body: Outgoing) -> Result<()> {
        self.request(Method::PUT, path, Some("application/octet-stream"), body).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.request(Method::DELETE, path, None, Outgoing::default()).await.map(drop)
    }

    async fn request(&self, method: Method, path: &str, kind: Option<&str>, body: Outgoing) -> Result<Bytes> {
        match self.exchange(method, path, kind, body).await? {
            (status, answer) if status.is_success() => Ok(answer),
            (StatusCode::UNAUTHORIZED, _) if self.authorization.is_none() => Err(Code::AccessDenied
                .because("the server asks for a key; give `--key-file FILE`, or set WARPBOX_KEY")),
            (StatusCode::UNAUTHORIZED, _) => Err(Code::AccessDenied.because(format!(
                "the key in {} is wrong or removed, or is not for {}; `warpbox key add` makes another",
                self.source, self.endpoint
            ))),
            (status, answer) => Err(match serde_json::from_slice::<Refusal>(&answer) {
                Ok(Refusal { error }) => error.into(),
                Err(_) => self.stranger(&format!("the status {status}")),
            }),
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        kind: Option<&str>,
        body: Outgoing,
    ) -> Result<(StatusCode, Bytes)> {
        let connected = timeout(PATIENCE, self.endpoint.connect(self.tls.as_ref())).await;
        let mut sender =
            connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| self.unreachable(&error))?;
        let is_reading = method.is_safe();
        let mut request =
            Request::builder().method(method).uri(format!("{}{PREFIX}/v1{path}", self.endpoint.base));
        request = request.header(HOST, self.endpoint.authority.as_str());
        if let Some(kind) = kind {
            request = request.header(CONTENT_TYPE, kind);
        }
        if let Some(key) = &self.authorization {
            request = request.header(AUTHORIZATION, key);
        }
        let exchange = async {
            let (head, body) = sender.send_request(request.body(body)?).await?.into_parts();
            Ok((head.status, Limited::new(body, ANSWER_SIZE).collect().await?.to_bytes()))
        };
        let limit = if is_reading { PATIENCE } else { Duration::MAX };
        timeout(limit, exchange).await.unwrap_or_else(|late| Err(late.into())).map_err(
            |error: warpbox_cell::BoxError| {
                let cause = error.source().map_or(error.to_string(), ToString::to_string);
                let advice = if is_reading {
                    "check that the server is running, and whether it takes http:// or https://"
                } else {
                    "the change was made whole or not at all, so look before you try again"
                };
                Code::Other.because(format!(
                    "no answer came from {}: {}; {advice}",
                    self.endpoint,
                    plain(&cause)
                ))
            },
        )
    }

    fn parse<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<T> {
        serde_json::from_slice(answer).map_err(|_| self.stranger("something else than was asked for"))
    }

    fn stranger(&self, what: &str) -> Error {
        Code::Other.because(format!(
            "{} answered with {what}; is `--server` the address of a Warpbox?",
            self.endpoint
        ))
    }

    fn unreachable(&self, error: &io::Error) -> Error {
        let cause = plain(&error.to_string());
        let advice = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(flaw)) if is_an_authoritys(flaw) => {
                "its certificate is an authority's; make one with `-addext basicConstraints=CA:FALSE`"
            }
            Some(rustls::Error::InvalidCertificate(_)) => {
                "use a name that its certificate has, and `--ca-file` if the authority is your own"
            }
            Some(_) => "if it serves without TLS, use http://",
            None => "start it with `warpbox serve`, or give its address with `--server`",
        };
        Code::Other.because(format!("cannot reach {}: {cause}; {advice}", self.endpoint))
    }
}

/// Whether the server shows an authority's certificate as its own, which is what `openssl req -x509` makes.
fn is_an_authoritys(flaw: &CertificateError) -> bool {
    let CertificateError::Other(OtherError(cause)) = flaw else { return false };
    matches!(cause.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}
