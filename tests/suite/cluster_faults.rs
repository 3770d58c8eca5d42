//! Nodes and NATS servers that die, pause and lose things.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::cluster::assert_alike;
use crate::support::{Client, Nats, Server, examples, lines, number, wait_until};

const ROWS: usize = 40;

/// Sends requests until it is told to stop. Each goes to one node after another, under its key,
/// until one acknowledges it.
fn write(nodes: &[Client], writer: usize, acknowledged: &AtomicUsize, is_over: &AtomicBool) {
    for request in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let rows = examples("binary", ROWS, (writer << 32 | request) as u64);
        let (path, body) =
            if request % 2 == 0 { ("learn", json!(rows).to_string()) } else { ("learn/stream", lines(&rows)) };
        let mut candidates = nodes.iter().cycle().skip(writer);
        wait_until("a node acknowledges the request", || {
            let node = candidates.next().unwrap().with("Idempotency-Key", &format!("{writer}/{request}"));
            let answer = node.try_send("POST", &format!("/models/m/{path}"), body.as_bytes());
            answer.is_ok_and(|answer| answer.status == 200 || answer.expect(503).status == 200)
        });
        acknowledged.fetch_add(ROWS, Ordering::Relaxed);
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Tells the writers to stop even if the test fails.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn under_load_a_dead_node_a_dead_leader_and_a_long_pause_lose_nothing_and_repeat_nothing() {
    let (mut nats, settings) = (Nats::new(3, ""), [("SNAPSHOTS_INTERVAL_SECONDS", "0.5")]);
    let [steady, mut killed, paused] = [(); 3].map(|()| Server::node(&nats, &settings));
    steady.create("m", json!({"task": "binary", "bits": 12}));
    let (log, acknowledged, is_over) = (nats.log_of("m"), AtomicUsize::new(0), AtomicBool::new(false));
    assert_eq!(nats.info(&log)["config"]["num_replicas"], 3);
    let clients = [&steady, &killed, &paused].map(|node| Client::clone(node));
    let learn_more = || {
        let before = acknowledged.load(Ordering::Relaxed);
        wait_until("learning goes on", || acknowledged.load(Ordering::Relaxed) > before + 20 * ROWS);
    };
    std::thread::scope(|scope| {
        let (_ending, clients, acknowledged, is_over) = (Ending(&is_over), &clients, &acknowledged, &is_over);
        (0..3).for_each(|writer| drop(scope.spawn(move || write(clients, writer, acknowledged, is_over))));
        scope.spawn(move || {
            while !is_over.load(Ordering::Relaxed) {
                clients[0].ask("/models/m/predict", json!({"x": 1}));
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        learn_more();
        killed.kill();
        learn_more();

        let leader = nats.info(&log)["cluster"]["leader"].as_str().unwrap()[1..].parse().unwrap();
        nats.kill(leader);
        learn_more();
        nats.start(leader);

        // What NATS has already sent it is not lost by trimming, so the pause outlasts its subscription.
        paused.signal("STOP");
        let consumers = || nats.info(&log)["state"]["consumer_count"].as_u64();
        let bound = |end: &str| nats.info(&log)["state"][end].as_u64();
        let mut large = (0..).map(|number| (number, lines(&examples("binary", 10_000, number))));
        wait_until("the paused node is sent no more", || {
            let (number, body) = large.next().unwrap();
            let client = steady.with("Idempotency-Key", &format!("large/{number}"));
            wait_until("the stream is learned", || client.post("/models/m/learn/stream", &body).status == 200);
            acknowledged.fetch_add(10_000, Ordering::Relaxed);
            number >= 40 || consumers() == Some(1)
        });
        let mut end = None;
        wait_until("the log is trimmed past the paused node", || {
            end = end.or_else(|| bound("last_seq"));
            end.is_some() && bound("first_seq") > end
        });
        paused.signal("CONT");
        wait_until("the paused node has started again", || {
            paused.ask("/models/m/predict", json!({"x": 1}));
            paused.log().contains("caught up from a snapshot")
        });
        learn_more();
    });
    killed.start();
    let empty = Server::node(&nats, &settings);
    assert_alike(&[&steady, &killed, &paused, &empty], "m", acknowledged.into_inner());
}

#[test]
fn without_nats_a_node_predicts_refuses_to_learn_and_recovers_by_itself() {
    let mut nats = Nats::new(1, "");
    let (node, stream) = (Server::node(&nats, &[]), examples("binary", 100, 1));
    node.create("m", json!({"task": "binary", "bits": 12}));
    node.teach("m", &stream[..50]);
    let before = node.predictions("m", &stream);
    nats.kill(0);

    let keyed = node.with("Idempotency-Key", "k");
    keyed.post("/models/m/learn/stream", lines(&stream[50..])).problem(503, "storage_unavailable", &["NATS"]);
    node.send("PUT", "/models/new", r#"{"task": "binary"}"#).problem(503, "storage_unavailable", &["NATS"]);
    node.send("GET", "/readyz", "").problem(503, "storage_unavailable", &["NATS"]);
    assert_eq!((node.predictions("m", &stream), node.examples("m")), (before, 50));
    assert_eq!(node.ask("/models/m/predict?remember=true", json!({"features": {}, "id": 1}))["remembered"], false);
    let lag = || node.metric("learnd_log_lag_seconds{model=\"m\"}").unwrap();
    wait_until("the lag shows", || lag() > 0.5);

    let late = std::thread::scope(|scope| {
        let url = nats.url();
        let late = scope.spawn(move || Server::with_settings(&[("NATS_URL", &url)]));
        std::thread::sleep(Duration::from_millis(300));
        nats.start(0);
        late.join().unwrap()
    });
    wait_until("the node is ready again", || node.send("GET", "/readyz", "").status == 200);
    keyed.ask("/models/m/learn/stream", lines(&stream[50..]));
    assert_alike(&[&node, &late], "m", 100);
    wait_until("the lag is gone", || lag() == 0.0);
}

#[test]
fn a_gap_in_the_log_is_an_error_until_a_snapshot_covers_it() {
    let nats = Nats::new(1, "");
    let node = Server::node(&nats, &[]);
    node.create("m", json!({"task": "binary", "bits": 12}));
    node.snapshot("m");
    examples("binary", 5, 1).iter().for_each(|example| drop(node.ask("/models/m/learn", example)));
    assert_eq!(nats.ask(&format!("STREAM.PURGE.{}", nats.log_of("m")), r#"{"seq": 4}"#)["success"], true);

    let late = Server::node(&nats, &[]);
    late.post("/models/m/predict", "{}").problem(503, "model_stopped", &["messages 2 to 3 are missing"]);
    late.ask("/learn", json!({"text": "other models serve on", "label": "yes"}));
    node.snapshot("m");
    wait_until("the model serves", || late.post("/models/m/predict", "{}").status == 200);
    assert_alike(&[&node, &late], "m", 5);
}

#[test]
fn a_node_does_not_follow_a_log_that_has_lost_what_it_read() {
    let mut nats = Nats::new(1, "");
    let (node, stream) = (Server::node(&nats, &[]), examples("binary", 6, 1));
    node.create("m", json!({"task": "binary", "bits": 12}));
    // As after a power cut, NATS comes back with an earlier state of its files.
    let [store, earlier] = ["0", "earlier"].map(|name| nats.folder.path().join(name));
    assert!(std::process::Command::new("cp").arg("-R").args([&store, &earlier]).status().unwrap().success());
    stream[..2].iter().for_each(|example| drop(node.ask("/models/m/learn", example)));
    nats.kill(0);
    std::fs::remove_dir_all(&store).and_then(|()| std::fs::rename(&earlier, &store)).unwrap();
    nats.start(0);
    let trouble = || node.send("GET", "/readyz", "").text();
    wait_until("the short log is noticed", || trouble().contains("ends at message 1"));

    let other = Server::node(&nats, &[]);
    stream[2..].iter().for_each(|example| drop(other.ask("/models/m/learn", example)));
    wait_until("the other log is noticed", || trouble().contains("NATS has lost entries"));
    node.post("/models/m/learn", &stream[0]).problem(503, "storage_unavailable", &["NATS has lost entries"]);
    assert_eq!(number(&node.get("/models/m")["examples"]), 2.0);
}

#[test]
fn trimming_behind_the_first_message_keeps_the_log() {
    let nats = Nats::new(1, "");
    let (node, stream) = (Server::node(&nats, &[]), examples("binary", 3, 1));
    node.create("m", json!({"task": "binary", "bits": 12}));
    for example in &stream[..2] {
        node.snapshot("m");
        node.ask("/models/m/learn", example);
    }
    assert_eq!(nats.info(&nats.log_of("m"))["state"]["messages"], 3);
}

#[test]
fn a_model_whose_stream_is_gone_stops_alone_and_can_be_deleted() {
    let nats = Nats::new(1, "");
    Server::node(&nats, &[]).create("m", json!({"task": "binary", "bits": 12}));
    assert_eq!(nats.ask(&format!("STREAM.DELETE.{}", nats.log_of("m")), "")["success"], true);
    let node = Server::node(&nats, &[]);
    node.post("/models/m/predict", "{}").problem(503, "model_stopped", &["stream not found"]);
    node.send("DELETE", "/models/m", "").expect(204);
    node.create("m", json!({"task": "regression"}));
}

#[test]
fn a_full_jetstream_refuses_learning_until_there_is_room() {
    let mut nats = Nats::with_room(1, "", "2MB");
    let node = Server::node(&nats, &[]);
    node.create("m", json!({"task": "binary", "bits": 10}));
    let (keyed, body) = (node.with("Idempotency-Key", "k"), lines(&examples("binary", 50_000, 2)));
    keyed.post("/models/m/learn/stream", &body).problem(503, "storage_unavailable", &["resources"]);
    node.ask("/models/m/predict", "{}");
    nats.kill(0);
    let config = nats.folder.path().join("0.conf");
    std::fs::write(&config, std::fs::read_to_string(&config).unwrap().replace("2MB", "50MB")).unwrap();
    nats.start(0);
    wait_until("the stream is learned", || keyed.post("/models/m/learn/stream", &body).status == 200);
    assert_eq!(node.examples("m"), 50_000);
    // JetStream takes messages until it is past its limit, so a body must be over by more than one of 512 KiB.
    assert!(number(&nats.info(&nats.log_of("m"))["state"]["bytes"]) > 3e6);
}

#[test]
fn a_node_that_has_met_a_gap_can_still_save_its_model() {
    let nats = Nats::new(1, "");
    let (node, other) = (Server::node(&nats, &[]), Server::node(&nats, &[]));
    node.create("m", json!({"task": "binary", "bits": 10}));
    node.teach("m", &examples("binary", 5, 1));
    node.signal("STOP");
    let log = nats.log_of("m");
    wait_until("the paused node is sent no more", || {
        let consumers = nats.ask(&format!("CONSUMER.NAMES.{log}"), "")["consumers"].take();
        consumers
            .as_array()
            .unwrap()
            .iter()
            .all(|name| nats.ask(&format!("CONSUMER.DELETE.{log}.{}", name.as_str().unwrap()), "")["success"] == true)
    });
    other.teach("m", &examples("binary", 5, 2));
    drop(other);
    assert_eq!(nats.ask(&format!("STREAM.PURGE.{log}"), "")["success"], true);
    node.signal("CONT");
    wait_until("the gap is noticed", || node.send("GET", "/readyz", "").text().contains("are missing"));

    let (file, fresh) = (node.model_file("m"), Server::node(&nats, &[]));
    fresh.send("PUT", "/models/m/import?replace=true", file).expect(200);
    assert_alike(&[&fresh, &node], "m", 5);
}
