//! Files of each released format version, and the answers that they must give for ever.
//!
//! `tests/fixtures/README.md` says how they were made. They are never made again.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::Server;

#[test]
fn a_data_directory_of_version_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1");
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    let open = || {
        let mut server = Server::stopped(&[]);
        assert!(
            Command::new("cp").arg("-R").arg(fixture.join("data")).arg(server.data_dir()).status().unwrap().success()
        );
        server.start();
        server
    };
    let server = open();
    let models = server.get("/models")["models"].as_array().unwrap().clone();
    let predict = |model: &serde_json::Value| {
        server
            .post(&format!("/models/{}/predict/stream", model["name"].as_str().unwrap()), read("probes.ndjson"))
            .text()
    };
    assert_eq!(models.iter().map(predict).collect::<String>(), read("answers.ndjson"));

    // A key and a pending example from the snapshot, and one of each from the log.
    for name in ["saved", "logged"] {
        // Using one key drops those that are a day older, so each has its own copy.
        let server = open();
        assert_eq!(
            server.with("idempotency-key", name).ask("/models/clicks/learn", json!({"a": name, "label": 1}))["skipped"],
            true
        );
        server.ask("/models/clicks/label", json!({"id": name, "label": 0}));
    }
    let file = fs::read(server.files("clicks", ".clicks.learnd").pop().unwrap()).unwrap();
    server.send("PUT", "/models/imported/import", file).expect(201);
    assert_eq!(
        server.post("/models/imported/predict/stream", read("probes.ndjson")).text(),
        read("snapshot-answers.ndjson")
    );
}
