//! Who may do what: API keys with roles or, without keys, a guard against web pages.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::{HeaderMap, Method, header};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::call::model_in;
use crate::record::excerpt;
use crate::service::{Code, Result};

const MAX_KEY_BYTES: usize = 255;

/// What a key may do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Predict, without remembering.
    Predict,
    /// Learn, remember and label.
    Learn,
    /// Read statuses and metrics.
    Monitor,
    /// Everything.
    Admin,
}

/// A key's length and bytes, padded so that comparing tells nothing about either.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Secret([u64; 32]);

impl Secret {
    fn new(key: &[u8]) -> Option<Self> {
        let mut padded = [0u8; MAX_KEY_BYTES + 1];
        padded.get_mut(1..=key.len())?.copy_from_slice(key);
        padded[0] = key.len() as u8;
        Some(Self(bytemuck::cast(padded)))
    }
}

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        // A key read from a file often ends in a newline, which no header can carry.
        let key = key.trim();
        let is_fit = !key.is_empty() && key.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        Self::new(key.as_bytes()).filter(|_| is_fit).ok_or("a key must have from 1 to 255 printable ASCII characters")
    }
}

/// An API key. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    key: Secret,
    roles: Vec<Role>,
    /// `None` for all models.
    models: Option<Vec<String>>,
}

impl Key {
    /// A key that may do everything.
    pub fn all_powerful(key: String) -> Result<Self, &'static str> {
        Ok(Self { key: key.try_into()?, roles: vec![Role::Admin], models: None })
    }

    fn has(&self, role: Role) -> bool {
        self.roles.contains(&role) || self.roles.contains(&Role::Admin)
    }

    fn serves(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|models| models.iter().any(|name| name == model))
    }
}

/// The rules for one server.
pub struct Access {
    /// If there are none, anyone but a web page may do anything.
    pub keys: Vec<Key>,
    /// Names by which a server without keys may be called.
    pub allowed_hosts: Vec<String>,
    /// Whether it may also be called by a name without dots, as containers call each other.
    pub allows_local_names: bool,
}

/// The role that a route needs. One that is not listed needs `Admin`.
fn role_for(route: &str, method: &Method) -> Role {
    match route.trim_prefix("/models/{name}") {
        "/predict" | "/predict/stream" | "/features" => Role::Predict,
        "/learn" | "/learn/stream" | "/label" | "/label/stream" => Role::Learn,
        "" | "/models" | "/metrics" | "/quality" | "/rejections" | "/snapshots"
            if matches!(*method, Method::GET | Method::HEAD) =>
        {
            Role::Monitor
        }
        _ => Role::Admin,
    }
}

fn is_public(route: &str) -> bool {
    matches!(route, "/healthz" | "/readyz" | "/openapi.yaml" | "/") || route.starts_with("/dashboard/")
}

impl Access {
    pub(super) fn check(&self, route: &str, request: &Request) -> Result<()> {
        let headers = request.headers();
        if is_public(route) {
            return Ok(());
        } else if self.keys.is_empty() {
            return self.check_not_a_web_page(headers);
        }
        let key = self.key(headers)?;
        let role = role_for(route, request.method());
        match route {
            "unmatched" => Ok(()),
            // Remembering teaches the model, so the handler asks for one role or the other.
            _ if role == Role::Predict && key.has(Role::Learn) => {
                self.require(headers, Role::Learn, model_in(request.uri()))
            }
            "/models" => require_role(key, role),
            "/metrics" if key.models.is_some() => {
                Err(Code::Forbidden.because("metrics cover all models, and this key is limited to some"))
            }
            _ => self.require(headers, role, model_in(request.uri())),
        }
    }

    /// Checks that the request's key has `role` for `model`.
    pub(super) fn require(&self, headers: &HeaderMap, role: Role, model: &str) -> Result<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let key = self.key(headers)?;
        if !key.serves(model) {
            return Err(Code::Forbidden
                .because(format!("this key is not for the model \"{}\"; add it to the key's models", excerpt(model))));
        }
        require_role(key, role)
    }

    fn key(&self, headers: &HeaderMap) -> Result<&Key> {
        let value = headers.get(header::AUTHORIZATION).map_or(&b""[..], |value| value.as_bytes());
        let token = value.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let given = token.and_then(|(_, token)| Secret::new(token.trim_ascii()));
        // Every key is compared, whichever matches.
        let found = given.and_then(|given| {
            self.keys.iter().fold(None, |found, key| if key.key.0.ct_eq(&given.0).into() { Some(key) } else { found })
        });
        found.ok_or_else(|| {
            Code::Unauthorized.because("the API key is missing or wrong; send it as Authorization: Bearer KEY")
        })
    }

    /// A page from elsewhere gives itself away by its `Origin` or, if it has made its own name
    /// resolve to this server, by `Host`.
    fn check_not_a_web_page(&self, headers: &HeaderMap) -> Result<()> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = text(header::HOST);
        if let Some(host) = host.filter(|host| !self.allows(host)) {
            let host = excerpt(host);
            return Err(Code::Forbidden
                .because(format!("the Host \"{host}\" is not known; set an API key, or add it to allowed_hosts")));
        }
        let is_own = |origin: &str| {
            origin.split_once("://").zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
        };
        match text(header::ORIGIN) {
            Some(origin) if !is_own(origin) => Err(Code::Forbidden.because(
                "the request's Origin is another site, and web pages may not use a server that has no API key",
            )),
            _ => Ok(()),
        }
    }

    fn allows(&self, host: &str) -> bool {
        let name = match host.strip_prefix('[') {
            Some(address) => address.split(']').next(),
            None => host.split(':').next(),
        };
        let name = name.unwrap_or_default().trim_end_matches('.');
        name.parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || (self.allows_local_names && !name.contains('.'))
            || self.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }
}

fn require_role(key: &Key, role: Role) -> Result<()> {
    if key.has(role) {
        return Ok(());
    }
    Err(Code::Forbidden
        .because(format!("this request needs a key with the role {}", format!("{role:?}").to_lowercase())))
}
