//! A request as handlers see it: its model, its query and its body.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::Uri;
use axum::http::request::Parts;
use tokio::sync::OwnedSemaphorePermit;

use super::{App, Role};
use crate::record::excerpt;
use crate::service::{Code, Error, Result};

/// The model that a path is about. A valid name never needs escaping, so none is undone.
pub(super) fn model_in(uri: &Uri) -> &str {
    uri.path().strip_prefix("/models/").and_then(|rest| rest.split('/').next()).unwrap_or("default")
}

/// A request that has waited for the models to be recovered.
pub(super) struct Call {
    pub app: Arc<App>,
    pub head: Parts,
    pub body: Body,
}

impl FromRequest<Arc<App>> for Call {
    type Rejection = Error;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        app.service.recovered().await?;
        let (head, body) = request.into_parts();
        app.service.look_for(model_in(&head.uri)).await;
        Ok(Self { app: app.clone(), head, body })
    }
}

impl Call {
    pub fn model(&self) -> &str {
        model_in(&self.head.uri)
    }

    /// The segment after `/models/{name}/KIND/`, unescaped.
    pub fn item(&self) -> String {
        let segment = self.head.uri.path().split('/').nth(4).unwrap_or_default();
        percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
    }

    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    pub fn require(&self, role: Role, model: &str) -> Result<()> {
        self.app.access.require(&self.head.headers, role, model)
    }

    /// The query, which may hold only the `known` parameters, each once.
    pub fn query(&self, known: &[&[&str]]) -> Result<Query> {
        let mut pairs: Vec<(String, String)> = Vec::new();
        for (name, value) in form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes()).into_owned() {
            if !known.iter().any(|names| names.contains(&&*name)) {
                let known = if known.is_empty() { "none".into() } else { known.concat().join(", ") };
                return Err(Code::InvalidQuery.because(format!(
                    "the query parameter \"{}\" is unknown; this request takes {known}",
                    excerpt(&name)
                )));
            } else if pairs.iter().any(|pair| pair.0 == name) {
                return Err(Code::InvalidQuery.because(format!("the query parameter \"{name}\" is given twice")));
            }
            pairs.push((name, value));
        }
        Ok(Query(pairs))
    }

    /// One of the places for streams, imports and downloads.
    pub fn stream_permit(&self) -> Result<OwnedSemaphorePermit> {
        self.app.streams.clone().try_acquire_owned().map_err(|_| {
            let limit = self.app.service.limits.streams;
            Code::Overloaded.because(format!("all {limit} streams are in use; retry later, or raise limits.streams"))
        })
    }
}

pub(super) struct Query(Vec<(String, String)>);

impl Query {
    /// The parameter's value, if it is given. `parse` says what a wrong one should be.
    pub fn get<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        let Some((_, value)) = self.0.iter().find(|pair| pair.0 == name) else { return Ok(None) };
        let wrong = |remedy| {
            Code::InvalidQuery.because(format!("the query parameter {name} cannot be \"{}\"; {remedy}", excerpt(value)))
        };
        parse(value).map(Some).map_err(wrong)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        let parse = |value: &str| match value {
            "true" | "True" | "1" => Ok(true),
            "false" | "False" | "0" => Ok(false),
            _ => Err("use true or false".to_owned()),
        };
        Ok(self.get(name, parse)?.unwrap_or(false))
    }

    pub fn choice<T: clap::ValueEnum>(&self, name: &str) -> Result<Option<T>> {
        self.get(name, |value| {
            T::from_str(value, true).map_err(|_| {
                let choices = T::value_variants().iter().filter_map(T::to_possible_value);
                format!(
                    "use one of {}",
                    choices.map(|choice| choice.get_name().to_owned()).collect::<Vec<_>>().join(", ")
                )
            })
        })
    }
}
