//! Restarts, crashes and damaged files.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Server, examples, lines, wait_until};

fn spec() -> Value {
    json!({"task": "binary", "bits": 14})
}

fn flip_a_bit(path: &Path, share: f64) {
    let mut bytes = fs::read(path).unwrap();
    let at = (bytes.len() as f64 * share) as usize;
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn after_sigterm_learning_goes_on_as_if_it_had_never_stopped() {
    let (mut server, stream) = (Server::new(), examples("binary", 400, 1));
    server.run("stopped", spec(), &stream[..200]);
    let before = server.predictions("stopped", &stream);
    server.stop();
    assert_eq!(server.files("stopped", ".learnd").len(), 1);
    server.start();
    assert_eq!(server.predictions("stopped", &stream), before);
    server.teach("stopped", &stream[200..]);
    server.run("steady", spec(), &stream);
    assert!(server.model_file("stopped") == server.model_file("steady"));
}

#[test]
fn every_kind_of_change_survives_a_crash() {
    let (mut server, probes) = (Server::new(), examples("binary", 5, 9));
    ["gone", "restored"].iter().for_each(|name| drop(server.run(name, spec(), &examples("binary", 50, 1))));
    let (snapshot, expected) = (server.snapshot("restored"), server.predictions("restored", &probes));
    server.send("PUT", "/models/imported/import", server.model_file("restored")).expect(201);
    server.teach("restored", &probes);
    server.post(&format!("{snapshot}/restore"), "").expect(200);
    server.send("DELETE", "/models/gone", "").expect(204);
    server.create("empty", spec());
    server.crash_and_restart();
    let names: Vec<_> =
        server.get("/models")["models"].as_array().unwrap().iter().map(|model| model["name"].clone()).collect();
    assert_eq!(names, ["default", "empty", "imported", "restored"]);
    assert_eq!(
        [server.predictions("imported", &probes), server.predictions("restored", &probes)],
        [expected.clone(), expected]
    );
}

/// Request `number` of a writer: a single example, an array or a stream, in turn.
fn request(client: &Client, model: &str, writer: usize, number: usize) -> Option<usize> {
    let batch = examples("binary", [1, 20, 1500][number % 3], (writer * 1_000_000 + number) as u64);
    let (path, body) =
        [("", batch[0].to_string()), ("", json!(batch).to_string()), ("/stream", lines(&batch))][number % 3].clone();
    let keyed = client.with("idempotency-key", &format!("{writer}-{number}"));
    keyed.try_send("POST", &format!("/models/{model}/learn{path}"), body.as_bytes()).ok()?.expect(200);
    Some(batch.len())
}

/// `KILL_ROUNDS=200` gives the long version.
#[test]
fn kill_9_loses_nothing_and_repeats_nothing() {
    let rounds = std::env::var("KILL_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let (mut server, mut rng) =
        (Server::with_settings(&[("SNAPSHOTS_INTERVAL_SECONDS", "0.05")]), fastrand::Rng::with_seed(3));
    ["alone", "shared", "steady"].iter().for_each(|name| server.create(name, spec()));
    let writers =
        ["alone", "shared", "shared", "shared"].map(|model| (model, AtomicUsize::new(0), AtomicUsize::new(0)));
    let step = |client: &Client, writer: usize| {
        let (model, next, acknowledged) = &writers[writer];
        acknowledged.fetch_add(request(client, model, writer, next.load(SeqCst))?, SeqCst);
        Some(next.fetch_add(1, SeqCst))
    };
    let acknowledged = |model: &str| {
        writers.iter().filter(|writer| writer.0 == model).map(|writer| writer.2.load(SeqCst) as u64).sum::<u64>()
    };
    for round in 0..rounds {
        let client = Client::clone(&server);
        std::thread::scope(|scope| {
            let (client, step) = (&client, &step);
            (0..writers.len()).for_each(|writer| drop(scope.spawn(move || while step(client, writer).is_some() {})));
            std::thread::sleep(Duration::from_millis(rng.u64(20..300)));
            server.kill();
        });
        server.start();
        ["alone", "shared"]
            .iter()
            .for_each(|model| assert!(server.examples(model) >= acknowledged(model), "round {round}"));
    }
    (0..writers.len()).for_each(|writer| _ = step(&server, writer).unwrap());
    assert_eq!([server.examples("alone"), server.examples("shared")], [acknowledged("alone"), acknowledged("shared")]);
    (0..writers[0].1.load(SeqCst)).for_each(|number| _ = request(&server, "steady", 0, number).unwrap());
    assert!(server.model_file("alone") == server.model_file("steady"));
}

/// A model with two snapshots and a log after each, after a crash. Returns its predictions.
fn crashed() -> (Server, String) {
    let mut server = Server::new();
    server.create("m", spec());
    for seed in 0..3 {
        (0..3).for_each(|_| server.teach("m", &examples("binary", 30, seed)));
        if seed < 2 {
            server.snapshot("m");
        }
    }
    let predictions = server.predictions("m", &examples("binary", 5, 9));
    server.kill();
    (server, predictions)
}

#[test]
fn a_torn_tail_and_a_damaged_snapshot_lose_nothing() {
    for ending in [".learnd", ".family"] {
        let (mut server, expected) = crashed();
        let log = server.files("m", ".wal").pop().unwrap();
        let bytes = fs::read(&log).unwrap();
        fs::write(&log, [&bytes[..], &bytes[12..200]].concat()).unwrap();
        flip_a_bit(&server.files("m", ending).pop().unwrap(), 0.5);
        server.start();
        assert_eq!(server.predictions("m", &examples("binary", 5, 9)), expected);
        server.teach("m", &examples("binary", 1, 0));
        server.crash_and_restart();
        assert_eq!(server.examples("m"), 271);
    }
}

#[test]
fn single_examples_seldom_make_the_log_grow_and_all_survive_a_crash() {
    let mut server = Server::new();
    server.create("m", spec());
    for round in 1..=2 {
        let learn = |example: &Value| {
            server.ask("/models/m/learn", example);
            server.files("m", ".wal").pop().unwrap().metadata().unwrap().len()
        };
        let mut lengths: Vec<_> = examples("binary", 300, round).iter().map(learn).collect();
        lengths.dedup();
        assert!(lengths.len() < 60, "{lengths:?}");
        server.crash_and_restart();
        assert_eq!(server.examples("m"), 300 * round);
    }
}

#[test]
fn damage_that_would_lose_examples_stops_that_model_alone() {
    let damages: [fn(&Server); 4] = [
        |server| flip_a_bit(&server.files("m", ".wal").pop().unwrap(), 0.8),
        |server| fs::write(server.files("m", ".wal").pop().unwrap(), "junk".repeat(100)).unwrap(),
        |server| server.files("m", ".wal").iter().for_each(|log| fs::remove_file(log).unwrap()),
        |server| server.files("m", ".family").iter().for_each(|file| flip_a_bit(file, 0.5)),
    ];
    for damage in damages {
        let (mut server, _) = crashed();
        let intact = fs::read(server.files("m", ".learnd").pop().unwrap()).unwrap();
        damage(&server);
        server.start();
        server.post("/models/m/predict", "{}").problem(503, "model_stopped", &[".wal", "import"]);
        assert_eq!(server.metric("learnd_model_stopped{model=\"m\"}"), Some(1.0));
        server.ask("/learn", json!({"a": 1, "label": "x"}));
        server.send("PUT", "/models/m/import?replace=true", intact).expect(200);
        server.crash_and_restart();
        assert_eq!(server.examples("m"), 180);
    }
}

#[test]
fn snapshots_bound_the_log_by_size_and_spare_those_that_were_asked_for() {
    let server = Server::with_settings(&[("SNAPSHOTS_LOG_BYTES", "100000")]);
    server.create("m", json!({"task": "binary", "bits": 10}));
    let (requested, stream) = (server.snapshot("m"), examples("binary", 6000, 1));
    for _ in 0..8 {
        server.teach("m", &stream);
        wait_until("the log is saved", || server.metric("learnd_log_unsaved_bytes{model=\"m\"}").unwrap() < 600_000.0);
    }
    let log_bytes = || server.files("m", ".wal").iter().filter_map(|log| Some(log.metadata().ok()?.len())).sum::<u64>();
    wait_until("old files are gone", || log_bytes() < 3_000_000 && server.files("m", ".family").len() == 3);
    server.send("GET", &requested, "").expect(200);
}

#[test]
fn a_second_server_is_refused_and_only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let server = Server::new();
    let second = server.command().output().unwrap();
    assert!(!second.status.success() && String::from_utf8_lossy(&second.stderr).contains("another learnd"));
    server.snapshot("default");
    for path in server.files("default", "").into_iter().chain([server.data_dir()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
#[ignore = "mounts a tmpfs, which needs root"]
fn a_full_disk_refuses_learning_until_there_is_room() {
    let mut server = Server::stopped(&[]);
    let run =
        |command: String| assert!(std::process::Command::new("sh").args(["-c", &command]).status().unwrap().success());
    let data = server.data_dir().display().to_string();
    run(format!("mkdir {data} && mount -t tmpfs -o size=8m tmpfs {data} && head -c 6m /dev/zero > {data}/filler"));
    server.start();
    server.create("m", spec());
    let stream = lines(&examples("binary", 60_000, 1));
    let send = |server: &Server| server.with("idempotency-key", "k").post("/models/m/learn/stream", &stream);
    send(&server).problem(507, "disk_full", &[]);
    server.send("GET", "/readyz", "").expect(503);
    assert_eq!(server.metric("learnd_log_writable{model=\"m\"}"), Some(0.0));
    server.ask("/models/m/predict", "{}");
    fs::remove_file(server.data_dir().join("filler")).unwrap();
    wait_until("the server is ready again", || server.send("GET", "/readyz", "").status == 200);
    send(&server).expect(200);
    server.crash_and_restart();
    assert_eq!(server.examples("m"), 60_000);
    server.kill();
    run(format!("umount {data}"));
}
