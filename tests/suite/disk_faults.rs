//! Fails every write, sync and rename in turn, and then crashes, with and without a power cut.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use learnd::cli::Config;
use learnd::formats::Decoder;
use learnd::model::Spec;
use learnd::service::{Action, AnswerOptions, Code, Job, Result, Service};
use learnd::storage::LocalStore;
use serde_json::json;

use crate::support::examples;
use crate::support::simulated_disk::SimulatedDisk;

#[derive(Clone, Copy, Debug)]
enum Step {
    Create(&'static str),
    Learn(u64),
    Snapshot,
    /// Replaces the model with its own newest snapshot, taken in the same step.
    Restore,
    Delete(&'static str),
}

use Step::*;
const STEPS: [Step; 13] = [
    Create("m"),
    Learn(0),
    Create("gone"),
    Learn(1),
    Snapshot,
    Learn(2),
    Restore,
    Learn(3),
    Delete("gone"),
    Snapshot,
    Learn(4),
    Snapshot,
    Learn(5),
];
const ROWS: u64 = 3;

async fn start(disk: &SimulatedDisk) -> Result<Arc<Service>> {
    let mut config =
        Config::load(None, [("LEARND_LIMITS_TABLE_BYTES".into(), "1000000000".into())].into_iter()).unwrap();
    config.snapshots.keep = 1;
    let service = Service::new(
        Arc::new(LocalStore::open(Arc::new(disk.clone()), Path::new("/"))?),
        config.limits,
        config.snapshots,
    );
    service.recover(&BTreeMap::new(), &[]).await.map(|()| service)
}

async fn request(service: &Arc<Service>, action: Action, seed: u64) -> Result<Vec<u8>> {
    let (key, answers) = ((action == Action::Learn).then(|| seed.to_string()), Some(AnswerOptions::default()));
    let job = Job { model: "m".into(), action, decoder: Decoder::default(), answers, key };
    service.handle_document(job, json!(examples("regression", ROWS as usize, seed)).to_string().into()).await
}

async fn perform(service: &Arc<Service>, step: Step) -> Result<()> {
    match step {
        Create(name) => {
            service.put_model(name, Spec::from_json(json!({"task": "regression", "bits": 10})).unwrap()).await.map(drop)
        }
        Learn(seed) => request(service, Action::Learn, seed).await.map(drop),
        Snapshot => service.take_snapshot("m").await.map(drop),
        Restore => service.restore("m", &service.take_snapshot("m").await?.id).await,
        Delete(name) => service
            .delete_model(name)
            .await
            .or_else(|error| if error.code == Code::ModelNotFound { Ok(()) } else { Err(error) }),
    }
}

/// Performs steps from `first` until one fails twice, as a client that retries once would.
/// Returns how many are acknowledged.
async fn perform_from(disk: &SimulatedDisk, first: usize) -> usize {
    let Ok(service) = start(disk).await else { return first };
    for (position, &step) in STEPS.iter().enumerate().skip(first) {
        if let Err(error) = perform(&service, step).await {
            assert!(matches!(error.code, Code::DiskFull | Code::ModelStopped), "{step:?}: {error}");
            if perform(&service, step).await.is_err() {
                return position;
            }
        }
    }
    STEPS.len()
}

/// Checks that all that was acknowledged is there, finishes, and returns the final predictions.
async fn recover_and_finish(disk: &SimulatedDisk, acknowledged: usize, case: &str) -> Vec<u8> {
    let service = start(disk).await.unwrap();
    let learned = ROWS * STEPS[..acknowledged].iter().filter(|step| matches!(step, Learn(_))).count() as u64;
    if acknowledged > 0 {
        let examples =
            service.status("m").unwrap_or_else(|error| panic!("{case}: {error}"))["examples"].as_u64().unwrap();
        assert!((learned..=learned + ROWS).contains(&examples), "{case}: {examples} examples of {learned}");
    }
    for &step in &STEPS[acknowledged..] {
        perform(&service, step).await.unwrap_or_else(|error| panic!("{case}: {step:?}: {error}"));
    }
    assert_eq!(service.statuses(|_| true).len(), 1, "{case}");
    request(&service, Action::Predict, 99).await.unwrap()
}

#[tokio::test]
async fn every_failure_of_the_disk_is_survived() {
    let clean = SimulatedDisk::new();
    let expected = recover_and_finish(&clean, 0, "no fault").await;
    assert!(clean.changes() > 100);
    for first in 0..clean.changes() {
        for (length, power_cut) in [(1, Some(0.0)), (3, Some(1.0)), (1000, Some(0.0)), (1000, Some(0.6)), (1000, None)]
        {
            let (disk, case) =
                (SimulatedDisk::new(), format!("{length} failures from {first}, power cut {power_cut:?}"));
            disk.fail(first..first + length);
            let acknowledged = perform_from(&disk, 0).await;
            assert_eq!(recover_and_finish(&disk.after_crash(power_cut), acknowledged, &case).await, expected, "{case}");
        }
    }
}

#[tokio::test]
async fn so_is_a_second_failure_during_and_after_recovery() {
    let clean = SimulatedDisk::new();
    let expected = recover_and_finish(&clean, 0, "no fault").await;
    for first in (0..clean.changes()).step_by(3) {
        let disk = SimulatedDisk::new();
        disk.fail(first..usize::MAX);
        let acknowledged = perform_from(&disk, 0).await;
        for second in 0..12 {
            // The first crash leaves unsynced bytes that recovery sees, and the second loses them.
            let (restarted, case) = (disk.after_crash(None), format!("failures from {first}, then from {second}"));
            restarted.fail(second..usize::MAX);
            let acknowledged = perform_from(&restarted, acknowledged).await;
            assert_eq!(
                recover_and_finish(&restarted.after_crash(Some(0.0)), acknowledged, &case).await,
                expected,
                "{case}"
            );
        }
    }
}
