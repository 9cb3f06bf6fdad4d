//! The server's own routes: health, metrics and the admin API.
//!
//! [`answer`] finds the route, checks the key against it, and takes one of the tenant's places for admin requests.
//! Only then does a handler get an [`AdminRequest`], through which a tenant's key can reach no other tenant.

mod functions;
mod keys;
mod metrics;
mod plan;
mod routes;
mod status;
mod tenants;

use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::ALLOW;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde::Serialize;
use serde::de::DeserializeOwned;
use warpbox_cell::Body;
use warpbox_runtime::Code;

use self::routes::{Access, Route};
use crate::api::{JSON_SIZE, Role};
use crate::error::{Failure, Outcome};
use crate::front::Exchange;
use crate::http::Inbound;
use crate::reply;
use crate::shared::Shared;
use crate::site::Site;
use crate::state::{Key, State};
use crate::tasks::{on_disk, to_the_end};
use crate::tenant::{Reservation, Tenant};

/// How many admin requests one tenant's keys may have under way.
const AT_ONCE: u64 = 16;

type Answer = Outcome<Response<Body>>;

/// A request whose sender may use its route.
struct AdminRequest {
    server: Arc<Shared>,
    /// None if the route or the server needs no key.
    caller: Option<Arc<Key>>,
    route: &'static Route,
    uri: http::Uri,
    body: Option<Incoming>,
    _place: Option<Arc<Reservation>>,
}

pub async fn answer(server: Arc<Shared>, exchange: &mut Exchange, request: Request<Incoming>) -> Answer {
    let (head, body) = request.into_parts();
    let candidates: Vec<_> = routes::at(head.uri.path()).collect();
    let Some(&route) = candidates.iter().find(|route| route.method == head.method) else {
        return no_route(&candidates);
    };
    let caller = match (&server.site, route.access) {
        (_, Access::Anyone) | (Site::App { .. }, Access::Observers) => None,
        (site, access) => {
            if let Some(cluster) = &server.cluster {
                cluster.refresh().await;
            }
            let caller = site.state()?.caller(&head.headers).ok_or_else(no_key)?;
            exchange.key = Some(caller.id());
            site.state()?.vouch_for(&caller)?;
            authorize(&caller, access, route.parameter(head.uri.path(), "tenant"))?;
            Some(caller)
        }
    };
    exchange.is_routine = head.method.is_safe();
    let mut place = None;
    if let Some(tenant) = caller.as_ref().and_then(|caller| caller.tenant.as_ref()) {
        exchange.tenant = Some(tenant.name.clone());
        exchange.connection = Some(server.admission.charge_connection(tenant)?);
        place = Some(Arc::new(tenant.admin_requests.take(1, AT_ONCE).ok_or_else(too_many)?));
    }
    let request =
        AdminRequest { server, caller, route, uri: head.uri, body: Some(body), _place: place.clone() };
    let answer = (route.handler)(request);
    // An upload goes on into NATS if its client leaves, and must keep its place until it is there.
    let response = if head.method == Method::PUT { to_the_end(answer).await? } else { answer.await? };
    match place {
        Some(place) => charged(response, place).await,
        None => Ok(response),
    }
}

/// An answer can take megabytes, which hyper keeps until the client has read them. The request keeps its
/// place for as long, so that a tenant cannot pile up answers by never reading.
async fn charged(response: Response<Body>, place: Arc<Reservation>) -> Answer {
    struct Unread {
        bytes: Bytes,
        _place: Arc<Reservation>,
    }

    impl AsRef<[u8]> for Unread {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    let (head, body) = response.into_parts();
    let bytes = body.collect().await.map_err(Failure::internal)?.to_bytes();
    let body = Full::new(Bytes::from_owner(Unread { bytes, _place: place }));
    Ok(Response::from_parts(head, body.map_err(Into::into).boxed_unsync()))
}

/// `tenant` is the one in the path. Another's is refused whether or not it exists.
fn authorize(caller: &Key, access: Access, tenant: Option<&str>) -> Outcome<()> {
    if let Some(needs) = access.refuses(caller.role) {
        return Err(Failure::forbidden(format!("this needs {needs}")));
    }
    match (&caller.tenant, tenant) {
        (Some(own), Some(named)) if own.name.as_str() != named => Err(foreign(own)),
        _ => Ok(()),
    }
}

fn foreign(own: &Tenant) -> Failure {
    Failure::forbidden(format!("this key is for the tenant `{}` alone", own.name))
}

fn no_key() -> Failure {
    let message =
        "the key is missing, wrong or removed; send one of this server's as `Authorization: Bearer KEY`";
    Failure::new(StatusCode::UNAUTHORIZED, Code::AccessDenied, message)
}

fn too_many() -> Failure {
    let message = format!("the tenant has {AT_ONCE} admin requests under way; try again shortly");
    Failure::over_quota(StatusCode::TOO_MANY_REQUESTS, message)
}

fn no_route(same_path: &[&Route]) -> Answer {
    if same_path.is_empty() {
        return Err(Failure::not_found("there is no such route; /_warpbox/openapi.json describes them all"));
    }
    let methods = same_path.iter().map(|route| route.method.as_str()).collect::<Vec<_>>().join(", ");
    let failure = Failure::new(
        StatusCode::METHOD_NOT_ALLOWED,
        Code::Unsupported,
        format!("this route takes {methods}"),
    );
    let mut response = failure.response();
    response.headers_mut().insert(ALLOW, HeaderValue::from_str(&methods).map_err(Failure::internal)?);
    Ok(response)
}

fn ok(value: &impl Serialize) -> Answer {
    Ok(reply::json(StatusCode::OK, value))
}

fn created(value: &impl Serialize) -> Answer {
    Ok(reply::json(StatusCode::CREATED, value))
}

impl AdminRequest {
    fn state(&self) -> Outcome<&State> {
        self.server.site.state()
    }

    fn caller(&self) -> Outcome<&Key> {
        self.caller.as_deref().ok_or_else(no_key)
    }

    /// A part of the path, by its name in the route.
    fn parameter<T: FromStr<Err: ToString>>(&self, name: &str) -> Outcome<T> {
        let text = self.route.parameter(self.uri.path(), name).unwrap_or_default();
        text.parse().map_err(|why: T::Err| {
            Failure::invalid(format!("the {name} in the path is wrong: {}", why.to_string()))
        })
    }

    /// Names and numbers need no escapes, so none are undone.
    fn query<T: FromStr<Err: ToString>>(&self, name: &str) -> Outcome<Option<T>> {
        let mut pairs =
            self.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let parsed = pairs.find(|(key, _)| *key == name).map(|(_, value)| value.parse()).transpose();
        parsed.map_err(|why: T::Err| {
            Failure::invalid(format!("`{name}` in the query is wrong: {}", why.to_string()))
        })
    }

    /// The one in the path.
    fn tenant(&self) -> Outcome<Arc<Tenant>> {
        self.tenant_named(self.route.parameter(self.uri.path(), "tenant").unwrap_or_default())
    }

    /// A tenant's key gives that very tenant, never a later one of the same name.
    fn tenant_named(&self, name: &str) -> Outcome<Arc<Tenant>> {
        let caller = self.caller()?;
        match &caller.tenant {
            Some(own) if own.name.as_str() == name => Ok(own.clone()),
            Some(own) => Err(foreign(own)),
            None if caller.role == Role::Operator => {
                self.state()?.tenant(name).ok_or_else(|| State::no_tenant(name))
            }
            None => Err(Failure::forbidden("this key is for no tenant")),
        }
    }

    /// Those whose existence the caller may know of.
    fn visible_tenants(&self) -> Vec<Arc<Tenant>> {
        let own = self.caller.as_ref().and_then(|caller| caller.tenant.clone());
        match own {
            Some(own) => vec![own],
            None => self.server.site.tenants(),
        }
    }

    fn sees_all(&self) -> bool {
        self.caller.as_ref().is_none_or(|caller| caller.tenant.is_none())
    }

    fn body(&mut self, limit: u64, remedy: &'static str) -> Outcome<Inbound> {
        let body = self.body.take().ok_or_else(|| Failure::internal("the body was taken twice"))?;
        Inbound::new(body, self.server.limits.stall_timeout, limit, remedy)
    }

    /// No body is the same as `{}`.
    async fn json<T: DeserializeOwned>(&mut self) -> Outcome<T> {
        let bytes =
            self.body(JSON_SIZE, "deploy fewer files, or put data in a file")?.collect().await?.to_bytes();
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
        serde_json::from_slice(if text.is_empty() { b"{}" } else { text }).map_err(|error| {
            Failure::invalid(format!("the body is not the JSON that this route takes: {error}"))
        })
    }

    /// Does what waits for the disk. It runs to its end even if the client leaves, and holds the
    /// request's place until then.
    async fn blocking(self, work: impl FnOnce(&Self, &State) -> Answer + Send + 'static) -> Answer {
        on_disk(move || work(&self, self.state()?)).await
    }

    /// The same for what changes the state. In a cluster, `work` may have to be done more than once.
    async fn change(self, work: impl Fn(&Self, &State) -> Answer + Send + Sync + 'static) -> Answer {
        match self.server.cluster.clone() {
            Some(cluster) => {
                let own = self.caller.as_ref().and_then(|caller| caller.tenant.as_ref());
                let share = own.map(|tenant| tenant.share()).unwrap_or_default();
                cluster.change(share, move |state| work(&self, state)).await
            }
            None => self.blocking(work).await,
        }
    }

    /// Refuses at once a long request whose change could not be made.
    async fn prepare(&self) -> Outcome<()> {
        match &self.server.cluster {
            Some(cluster) => cluster.prepare().await,
            None => Ok(()),
        }
    }
}
