//! Every route of the server's own, and who may use it. `openapi.json` describes the same.

use std::pin::Pin;

use http::Method;

use super::{AdminRequest, Answer, functions, keys, metrics, plan, status, tenants};
use crate::api::{PREFIX, Role};

pub const DESCRIPTION: &str = include_str!("../../openapi.json");

/// Whatever it says, a tenant's key reaches that tenant alone.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Anyone,
    AnyKey,
    /// On a server with one app, which has no keys, this is anyone.
    Observers,
    Managers,
    Operator,
}

impl Access {
    /// If the role is not enough, what would be.
    pub fn refuses(self, role: Role) -> Option<&'static str> {
        match (self, role) {
            (_, Role::Operator) | (Self::Anyone | Self::AnyKey, _) => None,
            (Self::Observers, Role::Monitor | Role::Deploy) | (Self::Managers, Role::Deploy) => None,
            (Self::Observers, _) => Some("a key with the role `monitor` or `deploy`"),
            (Self::Managers, _) => Some("a key with the role `deploy`"),
            (Self::Operator, _) => Some("the operator's key"),
        }
    }
}

pub struct Route {
    pub method: Method,
    /// After [`PREFIX`], with `{name}` for any one segment.
    path: &'static str,
    pub access: Access,
    pub handler: fn(AdminRequest) -> Pin<Box<dyn Future<Output = Answer> + Send>>,
}

macro_rules! routes {
    ($($method:ident $path:literal $access:ident $handler:path;)*) => {
        &[$(Route {
            method: Method::$method,
            path: $path,
            access: Access::$access,
            handler: |request| Box::pin($handler(request)),
        }),*]
    };
}

static ROUTES: &[Route] = routes! {
    GET    "/health"                                                       Anyone    status::health;
    GET    "/ready"                                                        Anyone    status::ready;
    GET    "/openapi.json"                                                 Anyone    status::description;
    GET    "/metrics"                                                      Observers metrics::show;
    GET    "/v1/usage"                                                     Observers status::usage;
    GET    "/v1/identity"                                                  AnyKey    keys::identity;
    GET    "/v1/keys"                                                      Managers  keys::list;
    POST   "/v1/keys"                                                      Managers  keys::add;
    DELETE "/v1/keys/{id}"                                                 Managers  keys::remove;
    GET    "/v1/tenants"                                                   Managers  tenants::list;
    POST   "/v1/tenants/{tenant}"                                          Operator  tenants::add;
    PATCH  "/v1/tenants/{tenant}"                                          Operator  tenants::change;
    DELETE "/v1/tenants/{tenant}"                                          Operator  tenants::remove;
    GET    "/v1/tenants/{tenant}/logs"                                     Managers  tenants::logs;
    HEAD   "/v1/tenants/{tenant}/blobs/{hash}"                             Managers  functions::has_blob;
    PUT    "/v1/tenants/{tenant}/blobs/{hash}"                             Managers  functions::upload;
    GET    "/v1/tenants/{tenant}/functions"                                Managers  functions::list;
    DELETE "/v1/tenants/{tenant}/functions/{function}"                     Managers  functions::remove;
    POST   "/v1/tenants/{tenant}/functions/{function}/check"               Managers  plan::check;
    POST   "/v1/tenants/{tenant}/functions/{function}/rollback"            Managers  functions::roll_back;
    GET    "/v1/tenants/{tenant}/functions/{function}/versions"            Managers  functions::versions;
    POST   "/v1/tenants/{tenant}/functions/{function}/versions"            Managers  functions::deploy;
    DELETE "/v1/tenants/{tenant}/functions/{function}/versions/{version}"  Managers  functions::remove_version;
};

/// The routes with this path, whatever their method.
pub fn at(path: &str) -> impl Iterator<Item = &'static Route> {
    let count = segments(path).count();
    ROUTES.iter().filter(move |route| {
        let fits = |(pattern, segment): (&str, &str)| {
            pattern == segment || (pattern.starts_with('{') && !segment.is_empty())
        };
        route.path.split('/').count() == count && route.path.split('/').zip(segments(path)).all(fits)
    })
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.strip_prefix(PREFIX).unwrap_or_default().split('/')
}

impl Route {
    pub fn parameter<'a>(&self, path: &'a str, name: &str) -> Option<&'a str> {
        let is_it =
            |pattern: &str| pattern.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) == Some(name);
        segments(path).nth(self.path.split('/').position(is_it)?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_description_has_these_routes_with_their_roles_and_no_others() {
        let description: Value = serde_json::from_str(DESCRIPTION).unwrap();
        let mut described = BTreeSet::new();
        for (path, item) in description["paths"].as_object().unwrap() {
            for (method, operation) in
                item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters")
            {
                let roles = operation["security"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|need| need["key"][0].as_str().unwrap().into());
                described.insert((path.clone(), method.to_uppercase(), roles.collect::<Vec<String>>()));
            }
        }
        let served = ROUTES.iter().map(|route| {
            let roles = [Role::Operator, Role::Monitor, Role::Deploy, Role::Call].into_iter();
            let roles = roles.filter(|role| {
                !matches!(route.access, Access::Anyone) && route.access.refuses(*role).is_none()
            });
            (
                format!("{PREFIX}{}", route.path),
                route.method.to_string(),
                roles.map(crate::api::word).collect(),
            )
        });
        assert_eq!(described, served.collect());
    }

    #[test]
    fn every_reference_in_the_description_leads_somewhere() {
        let description: Value = serde_json::from_str(DESCRIPTION).unwrap();
        let pointers: Vec<_> =
            DESCRIPTION.split("\"$ref\": \"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(pointers.len() > ROUTES.len());
        for pointer in &pointers {
            assert!(description.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
