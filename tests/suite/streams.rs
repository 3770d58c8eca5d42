//! Streams: bad lines, answers while the body is open, many clients, and resending.

use std::io::Write;

use serde_json::json;

use super::LOG;
use crate::support::{Server, Upload, examples, lines, wait_until};

#[test]
fn bad_lines_are_listed_and_the_rest_is_learned() {
    let server = Server::on(LOG, &[]);
    let body = "{\"a\": 1, \"label\": \"x\"}\r\n\n{broken\n{\"a\": 2}\n{\"a\": 3, \"label\": \"y\"}";
    let summary = server.ask("/learn/stream", body);
    assert_eq!((&summary["learned"], &summary["rejected"]), (&json!(2), &json!(2)));
    assert_eq!((&summary["errors"][0]["line"], &summary["errors"][1]["code"]), (&json!(3), &json!("missing_label")));

    let answers = server.with("content-type", "application/x-ndjson").post("/learn?predictions=true", body).lines();
    assert_eq!(
        (answers.len(), &answers[0]["examples"], &answers[2]["line"], &answers[4]),
        (5, &json!(3), &json!(4), &summary)
    );
    assert_eq!(
        server.post("/predict/stream", body).lines().iter().map(|line| line.get("error").is_some()).collect::<Vec<_>>(),
        [false, true, false, false]
    );

    let all_bad = server.post("/learn/stream", "nope\n".repeat(150)).expect(422).json();
    assert_eq!((&all_bad["rejected"], all_bad["errors"].as_array().unwrap().len()), (&json!(150), 100));
}

#[test]
fn a_line_takes_effect_and_is_answered_while_the_stream_is_open() {
    let server = Server::on(LOG, &[]);
    let mut quiet = Upload::start(&server, "/learn/stream", "");
    quiet.send("{\"a\": 1, \"label\": \"x\"}\n{\"a\": ");
    wait_until("the first line is learned", || server.examples("default") == 1);
    let mut asking = Upload::start(&server, "/predict/stream", "Expect: 100-continue\r\n");
    asking.expect("100 Continue");
    asking.send("{\"features\": {}, \"id\": \"first\"}\n");
    asking.expect("\"id\":\"first\"");
    quiet.send("2, \"label\": \"y\"}");
    assert!(quiet.finish().contains("\"learned\":2"));
}

#[test]
fn a_client_that_reads_only_after_sending_gets_every_answer() {
    let server = Server::on(LOG, &[]);
    let (id, count) = ("i".repeat(1000), 40_000);
    let answers = server.post("/predict/stream", format!("{{\"features\": {{}}, \"id\": \"{id}\"}}\n").repeat(count));
    assert_eq!(answers.text().matches("\"probabilities\":{}}\n").count(), count);
}

#[test]
fn the_chunking_and_the_endpoint_change_no_bit() {
    let (server, stream) = (Server::on(LOG, &[]), examples("multiclass", 3000, 1));
    ["whole", "pieces", "packed"]
        .iter()
        .for_each(|name| server.create(name, json!({"task": "multiclass", "bits": 14})));
    server.teach("whole", &stream);
    stream[..30].iter().for_each(|example| drop(server.ask("/models/pieces/learn", example)));
    server.ask("/models/pieces/learn", json!(stream[30..700]));
    let mut upload = Upload::start(&server, "/models/pieces/learn/stream", "");
    lines(&stream[700..]).as_bytes().chunks(777).for_each(|piece| upload.send(std::str::from_utf8(piece).unwrap()));
    upload.finish();

    let gzip = |examples| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(lines(examples).as_bytes()).and_then(|()| encoder.finish()).unwrap()
    };
    server
        .with("content-encoding", "gzip")
        .send("POST", "/models/packed/learn/stream", [gzip(&stream[..900]), gzip(&stream[900..2000])].concat())
        .expect(200);
    let zstd = zstd::encode_all(json!(stream[2000..]).to_string().as_bytes(), 1).unwrap();
    server.with("content-encoding", "zstd").send("POST", "/models/packed/learn", zstd).expect(200);
    assert!(
        server.model_file("whole") == server.model_file("pieces")
            && server.model_file("whole") == server.model_file("packed")
    );
}

#[test]
fn eight_writers_and_eight_readers_lose_no_update() {
    let server = Server::on(LOG, &[]);
    // The labels are never reached, so each example adds exactly 2^-10 to each of its weights.
    let learner = json!({"algorithm": "sgd", "loss": "quantile", "tau": 0.5, "learning_rate": 1.0 / 512.0});
    server.create("m", json!({"task": "regression", "learner": learner, "features": {"numbers": "raw"}}));
    let shared: serde_json::Map<_, _> = (0..30).map(|field| (format!("f{field}"), json!(1))).collect();
    let stream = vec![json!({"features": shared, "label": 1e9}); 2000];
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..2).for_each(|_| server.teach("m", &stream)));
            scope.spawn(|| (0..10).for_each(|_| drop(server.predictions("m", &stream[..100]))));
        }
    });
    assert_eq!(server.examples("m"), 32_000);
    assert_eq!(server.ask("/models/m/predict", &stream[0])["prediction"], 31.0 * 32_000.0 / 1024.0);
}

#[test]
fn a_stream_is_finished_by_sending_it_again_under_its_key() {
    let (mut server, stream) = (Server::on(LOG, &[]), examples("binary", 4000, 1));
    ["clean", "broken"].iter().for_each(|name| server.create(name, json!({"task": "binary", "bits": 16})));
    server.teach("clean", &stream);
    let (body, path) = (lines(&stream), "/models/broken/learn/stream");
    let mut upload = Upload::start(&server, path, "Idempotency-Key: k\r\n");
    upload.send(&body[..lines(&stream[..2500]).len() + 20]);
    wait_until("the whole lines are learned", || server.examples("broken") == 2500);
    server.crash_and_restart();

    let keyed = server.with("idempotency-key", "k");
    keyed.post(path, lines(&stream[1..])).problem(409, "idempotency_conflict", &[]);
    assert_eq!(keyed.ask(path, &body), json!({"learned": 1500, "rejected": 0, "skipped": 2500, "errors": []}));
    keyed.post(path, lines(&stream[..10])).problem(409, "idempotency_conflict", &[]);
    assert!(server.model_file("clean") == server.model_file("broken"));
}

#[test]
fn lines_that_were_refused_under_a_key_are_still_refused_when_it_is_resent() {
    let server = Server::on(LOG, &[]);
    let (keyed, body) =
        (server.with("idempotency-key", "k"), lines(&(0..34).map(|label| json!({"label": label})).collect::<Vec<_>>()));
    for taken in ["learned", "skipped"] {
        let summary = keyed.ask("/learn/stream", &body);
        assert_eq!((&summary[taken], &summary["rejected"]), (&json!(32), &json!(2)));
    }
}

#[test]
fn shutting_down_tells_each_stream_how_much_was_learned() {
    let mut server = Server::on(LOG, &[("DRAIN_SECONDS", "0.2")]);
    let uploads = ["/learn/stream", "/learn/stream?predictions=true"].map(|path| {
        let mut upload = Upload::start(&server, path, "");
        upload.send(&lines(&examples("multiclass", 3, 1)));
        upload
    });
    wait_until("both streams are learned", || server.examples("default") == 6);
    server.stop();
    for answer in uploads.map(Upload::rest) {
        assert!(answer.contains("\"learned\":3") && answer.contains("shutting_down"), "{answer}");
    }
}
