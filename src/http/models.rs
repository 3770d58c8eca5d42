//! The routes that manage models and their snapshots.

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::Role;
use super::call::Call;
use crate::model::Spec;
use crate::service::{Code, Patch, Put, Result, blocking, read_in_background};

/// The model's status, as the answer to a request that may have created it.
fn status(call: &Call, put: Put) -> Result<Response> {
    let code = if put == Put::Created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((code, Json(call.app.service.status(call.model())?)).into_response())
}

/// A challenger learns its champion's examples and can replace it, so a key must cover both.
fn require_champion(call: &Call, champion: Option<&String>) -> Result<()> {
    champion.map_or(Ok(()), |champion| call.require(Role::Admin, champion))
}

pub(super) async fn list(call: Call) -> Result<Json<Value>> {
    call.query(&[])?;
    let Call { app, head, .. } = call;
    app.service.refresh(None).await;
    let models =
        blocking(move || app.service.statuses(|name| app.access.require(&head.headers, Role::Monitor, name).is_ok()));
    Ok(Json(json!({"models": models.await})))
}

pub(super) async fn show(call: Call) -> Result<Response> {
    call.query(&[])?;
    let refreshed = call.app.service.refresh(Some(call.model()));
    refreshed.await;
    status(&call, Put::Unchanged)
}

pub(super) async fn quality(call: Call) -> Result<Json<Value>> {
    call.query(&[])?;
    call.app.service.quality(call.model()).map(Json)
}

pub(super) async fn rejections(call: Call) -> Result<Json<Value>> {
    call.query(&[])?;
    call.app.service.rejections(call.model()).map(Json)
}

pub(super) async fn declare(mut call: Call) -> Result<Response> {
    call.query(&[])?;
    let spec = Spec::from_json(call.json().await?).map_err(|cause| Code::InvalidSpec.because(cause))?;
    require_champion(&call, spec.shadow_of.as_ref())?;
    let put = call.app.service.put_model(call.model(), spec);
    let put = put.await?;
    status(&call, put)
}

pub(super) async fn patch(mut call: Call) -> Result<Response> {
    call.query(&[])?;
    let invalid =
        |cause: String| Code::InvalidSpec.because(format!("{cause}; PATCH takes an object with pending and shadow_of"));
    let json =
        Some(call.json().await?).filter(Value::is_object).ok_or_else(|| invalid("the body is not an object".into()))?;
    let patch: Patch = serde_path_to_error::deserialize(json).map_err(|error| invalid(error.to_string()))?;
    require_champion(&call, patch.shadow_of.as_ref().and_then(Option::as_ref))?;
    let patched = call.app.service.patch_model(call.model(), patch);
    patched.await?;
    status(&call, Put::Changed)
}

pub(super) async fn delete(call: Call) -> Result<StatusCode> {
    call.query(&[])?;
    let deleted = call.app.service.delete_model(call.model());
    deleted.await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn promote(call: Call) -> Result<Response> {
    call.query(&[])?;
    let refreshed = call.app.service.refresh(Some(call.model()));
    refreshed.await;
    require_champion(&call, call.app.service.champion_of(call.model())?.as_ref())?;
    let promoted = call.app.service.promote(call.model());
    promoted.await?;
    status(&call, Put::Changed)
}

pub(super) async fn retire_class(call: Call) -> Result<StatusCode> {
    call.query(&[])?;
    let retired = call.app.service.retire_class(call.model(), call.item());
    retired.await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn snapshots(call: Call) -> Result<Json<Value>> {
    call.query(&[])?;
    let snapshots = call.app.service.snapshots(call.model());
    Ok(Json(json!({"snapshots": snapshots.await?})))
}

pub(super) async fn take_snapshot(call: Call) -> Result<Response> {
    call.query(&[])?;
    let snapshot = call.app.service.take_snapshot(call.model());
    Ok((StatusCode::CREATED, Json(snapshot.await?)).into_response())
}

pub(super) async fn download(call: Call) -> Result<Response> {
    call.query(&[])?;
    let (permit, id) = (call.stream_permit()?, call.item());
    let opened = call.app.service.open_snapshot(call.model(), &id);
    let (file, size) = opened.await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, size.to_string()),
        // The name and the id were both found, so neither holds anything that needs escaping.
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}-{id}.learnd\"", call.model())),
    ];
    Ok((headers, Body::from_stream(read_in_background(|| Ok(file)).inspect(move |_| _ = &permit))).into_response())
}

pub(super) async fn restore(call: Call) -> Result<Response> {
    call.query(&[])?;
    let id = call.item();
    let restored = call.app.service.restore(call.model(), &id);
    restored.await?;
    status(&call, Put::Changed)
}

pub(super) async fn import(mut call: Call) -> Result<Response> {
    let replace = call.query(&[&["replace"]])?.flag("replace")?;
    let _permit = call.stream_permit()?;
    let file = SyncIoBridge::new(StreamReader::new(Box::pin(call.body_stream(false)?.0)));
    let imported = call.app.service.import(call.model(), file, replace);
    let put = imported.await?;
    status(&call, put)
}
