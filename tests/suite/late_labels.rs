//! Remembering examples, labelling them later, and silence as a label.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::LOG;
use crate::support::{Server, examples, lines, number, wait_until};

fn with_ids(mut examples: Vec<Value>) -> Vec<Value> {
    examples.iter_mut().enumerate().for_each(|(id, example)| example["id"] = json!(id));
    examples
}

fn label_of(example: &Value) -> Value {
    json!({"id": example["id"].to_string(), "label": example["label"]})
}

#[test]
fn a_label_teaches_its_example_once_and_quality_is_that_of_the_answer_served() {
    let (mut server, stream) = (Server::on(LOG, &[]), with_ids(examples("binary", 200, 1)));
    server.create("m", json!({"task": "binary"}));
    assert_eq!(server.ask("/models/m/predict?remember=true", json!(stream[..100]))[99]["remembered"], true);
    server.snapshot("m");
    server.post("/models/m/predict/stream?remember=true", lines(&stream[100..])).expect(200);
    for (example, reason) in
        [(json!({"features": {"other": 1}, "id": "0"}), "duplicate_id"), (json!({"features": {}}), "missing_id")]
    {
        let answer = server.ask("/models/m/predict?remember=true", example);
        assert_eq!(
            (&answer["remembered"], &answer["reason"], &answer["probability"]),
            (&json!(false), &json!(reason), &json!(0.5))
        );
    }
    server.crash_and_restart();

    let labels: Vec<_> = stream.iter().map(label_of).collect();
    assert_eq!(server.ask("/models/m/label", &labels[0])["examples"], 1);
    server.post("/models/m/label", &labels[0]).problem(409, "already_labelled", &[]);
    server.post("/models/m/label", json!([labels[1], {"id": "nope", "label": 1}])).problem(
        404,
        "unknown_id",
        &["item 2"],
    );
    assert_eq!(server.ask("/models/m/label/stream", lines(&labels))["learned"], 199);
    server.run("direct", json!({"task": "binary"}), &stream);
    assert_eq!(server.predictions("m", &stream), server.predictions("direct", &stream));
    assert!((number(&server.get("/models/m")["quality"]["lifetime"]["log_loss"]) - 2f64.ln()).abs() < 1e-9);
}

#[test]
fn with_a_default_label_all_are_learned_at_their_deadline_and_downtime_does_not_count() {
    let (mut server, stream) = (Server::on(LOG, &[]), with_ids(examples("binary", 100, 1)));
    server.create("m", json!({"task": "binary", "pending": {"ttl_seconds": 3, "default_label": 0}}));
    server.ask("/models/m/predict?remember=true", json!(stream));
    server.kill();
    std::thread::sleep(Duration::from_secs(4));
    server.start();
    let clicks: Vec<_> = stream.iter().rev().filter(|example| example["label"] == 1).map(label_of).collect();
    assert_eq!(server.ask("/models/m/label", json!(clicks))[0]["examples"], 0);
    wait_until("the deadline has passed", || server.examples("m") == 100);
    server.run("direct", json!({"task": "binary"}), &stream);
    assert_eq!(server.predictions("m", &stream), server.predictions("direct", &stream));
    server.post("/models/m/label", &clicks[0]).expect(404);
}

#[test]
fn a_full_store_says_so_and_unlabelled_examples_expire() {
    let (server, stream) = (Server::on(LOG, &[]), with_ids(examples("binary", 50, 1)));
    server.create("m", json!({"task": "binary", "pending": {"max_bytes": 5000}}));
    let answers = server.ask("/models/m/predict?remember=true", json!(stream));
    assert_eq!((&answers[0]["remembered"], &answers[49]["reason"]), (&json!(true), &json!("pending_full")));
    let status = server.get("/models/m");
    assert_eq!(status["warnings"][0]["code"], "pending_full");
    let patched =
        server.send("PATCH", "/models/m", json!({"pending": {"ttl_seconds": 0.1}}).to_string()).expect(200).json();
    assert_eq!(patched["spec"]["pending"]["max_bytes"], 5000);
    wait_until("they have expired", || server.get("/models/m")["pending"]["expired"] == status["pending"]["waiting"]);
    assert_eq!(server.examples("m"), 0);
}

/// `IMPRESSIONS=1000000` gives the long version.
#[test]
fn an_ad_server_that_sends_only_late_clicks_gets_true_rates() {
    const ROUNDS: usize = 40;
    let per_round = std::env::var("IMPRESSIONS").map_or(200_000, |count| count.parse().unwrap()) / ROUNDS;
    let (mut server, mut rng) = (Server::on(LOG, &[]), Rng::with_seed(5));
    server.create("m", json!({"task": "binary", "pending": {"ttl_seconds": 4, "default_label": 0}}));
    let (mut clicks, mut clicked) = (Vec::new(), 0);
    // The short version has learned a fifth as much, and the clock decides when it is looked at.
    let tolerance = if ROUNDS * per_round >= 1_000_000 { 0.05 } else { 0.08 };
    let rate_of = |ad: usize| 0.06 + 0.02 * (ad % 5) as f64;
    for round in 0..ROUNDS {
        // The ad numbered 7 is launched midway.
        let ads: Vec<_> = (0..per_round).map(|_| rng.usize(..if round < ROUNDS / 2 { 7 } else { 8 })).collect();
        let shown: Vec<_> = (round * per_round..).zip(&ads).map(|(id, ad)| json!({"id": id, "features": {"ad": format!("a{ad}"), "site": format!("s{}", rng.u8(..30))}})).collect();
        let has_begun = server.examples("m") >= 50_000;
        let answers = server.post("/models/m/predict/stream?remember=true", lines(&shown)).lines();
        assert!(answers.iter().all(|answer| answer["remembered"] == true));
        let ratio = |is_counted: fn(usize) -> bool| {
            let counted = || answers.iter().zip(&ads).filter(|(_, ad)| is_counted(**ad));
            counted().map(|(answer, _)| number(&answer["probability"])).sum::<f64>()
                / counted().map(|(_, &ad)| rate_of(ad)).sum::<f64>()
        };
        let (all, launched) = (ratio(|_| true), ratio(|ad| ad == 7));
        assert!(
            !has_begun || ((all - 1.0).abs() < tolerance && (launched < 1.2 || round < ROUNDS / 2)),
            "round {round}: {all}, {launched}"
        );
        println!("round {round}: all {all:.3}, new ad {launched:.3}, begun {has_begun}");

        // The clicks on the round before arrive now.
        rng.shuffle(&mut clicks);
        clicked += clicks.len();
        assert_eq!(server.ask("/models/m/label/stream", lines(&clicks))["learned"], clicks.len());
        clicks = shown
            .iter()
            .zip(&ads)
            .filter(|(_, ad)| rng.f64() < rate_of(**ad))
            .map(|(it, _)| json!({"id": it["id"], "label": 1}))
            .collect();
        if round % 13 == 12 {
            server.crash_and_restart();
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    clicked += clicks.len();
    server.ask("/models/m/label/stream", lines(&clicks));
    wait_until("nothing is pending", || {
        server.get("/models/m")["pending"]["waiting"] == 0 && server.examples("m") >= (ROUNDS * per_round) as u64
    });
    let positives: f64 =
        server.get("/models/m/quality")["confusion"]["weights"][1].as_array().unwrap().iter().map(number).sum();
    assert_eq!((server.examples("m"), positives), ((ROUNDS * per_round) as u64, clicked as f64));
}
