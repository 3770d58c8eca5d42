//! Models in and out as files: snapshots, restores, downloads and imports.

use std::io::{self, Read};
use std::sync::Arc;

use super::admin::{check_name, control};
use super::entry::{Control, Serving};
use super::family::{Family, Paused};
use super::naming::holding_still;
use super::{Code, Error, Put, Result, Service, SnapshotInfo, blocking, detached, model_file};
use crate::model::Model;

/// What is wrong with a model file, or else with reading it.
fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::Unsupported => Code::InvalidModelFile.because(format!(
            "the model file is refused: {error}. Send a whole file from a snapshot or from learnd train, with curl -T"
        )),
        _ => error.into(),
    }
}

impl Service {
    pub(super) async fn save(&self, family: &Arc<Family>, is_requested: bool) -> Result<u64> {
        let _copy = self.copies.acquire().await;
        family.snapshot(is_requested, self.snapshots.keep).await
    }

    /// Takes a snapshot now. If nothing has changed since the last one, gives that.
    pub async fn take_snapshot(self: &Arc<Self>, name: &str) -> Result<SnapshotInfo> {
        // A node that has met a gap in the log holds all that can still be saved.
        if !self.registry.family(name).is_ok_and(|family| family.needs_reopening()) {
            self.agree_on([name]).await?;
        }
        let (service, (family, _)) = (self.clone(), self.registry.find(name)?);
        let id = detached(async move { service.save(&family, true).await }).await?.to_string();
        let found = self.snapshots(name).await?.into_iter().find(|snapshot| snapshot.id == id);
        found.ok_or_else(|| {
            Code::Conflict
                .because("the snapshot was replaced by newer ones at once; list them, or raise snapshots.keep")
        })
    }

    /// A model's snapshots, newest first. They can be listed even if the model has stopped.
    pub async fn snapshots(&self, name: &str) -> Result<Vec<SnapshotInfo>> {
        let (family, name) = (self.registry.family(name)?, name.to_owned());
        Ok(blocking(move || family.snapshots_of(&name)).await?)
    }

    /// The model file in a snapshot, and its size.
    pub async fn open_snapshot(&self, name: &str, id: &str) -> Result<(Box<dyn Read + Send>, u64)> {
        let (family, name, id) = (self.registry.family(name)?, name.to_owned(), id.to_owned());
        blocking(move || family.open_snapshot(&name, &id)).await
    }

    /// Replaces a model with one of its snapshots.
    pub async fn restore(self: &Arc<Self>, name: &str, id: &str) -> Result<()> {
        let (file, _) = self.open_snapshot(name, id).await?;
        self.import(name, file, true).await.map(drop)
    }

    /// Creates a model from a model file, or with `replace` swaps a live one for it.
    pub async fn import(self: &Arc<Self>, name: &str, file: impl Read + Send + 'static, replace: bool) -> Result<Put> {
        check_name(name)?;
        let (service, name) = (self.clone(), name.to_owned());
        let check_absent = move |service: &Self, name: &str| match service.registry.family(name) {
            Ok(_) if !replace => {
                Err(Code::ModelExists.because(format!("the model \"{name}\" exists; add ?replace=true to swap it")))
            }
            found => Ok(found.ok()),
        };
        self.agree_on([&*name]).await?;
        check_absent(&service, &name)?;
        let (reader, read_name) = (self.clone(), name.clone());
        let model = blocking(move || {
            model_file::read(file, |model| reader.check_room(&read_name, model).map_err(io::Error::other))
        });
        let model = Arc::new(model.await.map_err(unreadable)?);
        detached(async move {
            let _naming = service.naming.lock().await;
            service.agree_on([&*name]).await?;
            service.check_room(&name, &model)?;
            let Some(family) = check_absent(&service, &name)? else {
                return service.found(&name, None, None, async |family| load(family, &name, model).await).await;
            };
            let Ok(member) = family.member(&name) else {
                // The new family comes first, so that a failure leaves things as they were.
                service.found(&name, Some(&family), None, async |family| load(family, &name, model).await).await?;
                return service.remove(&name, &family, &family.pause().await).await.map(|()| Put::Changed);
            };
            family.check_fit(&name, &model, &member.serving)?;
            let file = shelve(&family, model.clone()).await?;
            // Learning waits, so that the snapshot holds every example that was acknowledged.
            let paused = family.pause().await;
            service.agree_on([&*name]).await?;
            service.save(&family, true).await?;
            control(&family, loading(&name, file), Some(model), Some(&paused)).await
        })
        .await
    }

    /// Moves a model to its new champion's family.
    pub(super) async fn move_model(
        self: &Arc<Self>,
        name: &str,
        from: &Arc<Family>,
        to: Arc<Family>,
        serving: Serving,
    ) -> Result<()> {
        let work = async |paused: &Paused| {
            let member = from.member(name)?;
            from.check_can_leave(name)?;
            to.check_fit(name, &member.model, &serving)?;
            let file = shelve(&to, member.model.clone()).await?;
            let load = Control::Load {
                name: name.to_owned(),
                id: member.id,
                file,
                serving: Some(serving),
                moves: member.moves + 1,
            };
            // Every node must start from the file, and share nothing with the family that it leaves.
            let model = (!from.is_shared).then(|| member.model.clone());
            self.found(name, Some(from), Some(to), async |family| control(family, load, model, None).await).await?;
            self.remove(name, from, paused).await
        };
        holding_still(name, from, work).await
    }
}

/// Puts a model on a family's shelf, and returns the file's name.
async fn shelve(family: &Family, model: Arc<Model>) -> Result<String> {
    let (shelf, file) = (family.shelf.clone(), Family::import_file_name());
    Ok(blocking(move || shelf.put(&file, &mut |out| model_file::write(&model.freeze()?, out)).map(|()| file)).await?)
}

fn loading(name: &str, file: String) -> Control {
    Control::Load { name: name.to_owned(), id: fastrand::u64(..), file, serving: None, moves: 0 }
}

async fn load(family: &Arc<Family>, name: &str, model: Arc<Model>) -> Result<Put> {
    let file = shelve(family, model.clone()).await?;
    control(family, loading(name, file), Some(model), None).await
}
