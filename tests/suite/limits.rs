//! Each limit, just below and far above, under a cap on memory.

use std::time::Duration;

use serde_json::json;

use crate::support::{Server, Upload, examples, lines, wait_until};

/// In MiB, of which the empty tables of two models reserve 140.
const CAP: u64 = 600;

/// An example of exactly this many bytes.
fn of_size(bytes: usize) -> String {
    format!("{{\"label\":\"a\",\"t\":\"{}\"}}", "x".repeat(bytes - 20))
}

#[test]
fn sizes_are_limited_without_being_held_in_memory() {
    let server = Server::capped(CAP, &[("LIMITS_BODY_BYTES", "100000"), ("LIMITS_LINE_BYTES", "50000")]);
    server.ask("/learn", of_size(100_000));
    for size in [100_001, 50_000_000] {
        server.post("/learn", of_size(size)).problem(413, "body_too_large", &["limits.body_bytes"]);
    }
    let summary = server.ask("/learn/stream", [50_000, 50_001, 200_000_000, 30].map(of_size).join("\n"));
    assert_eq!(
        (&summary["learned"], &summary["errors"][1]["line"], &summary["errors"][1]["code"]),
        (&json!(2), &json!(3), &json!("line_too_long"))
    );
    let bomb = zstd::encode_all(std::io::Read::take(std::io::repeat(b' '), 1 << 29), 1).unwrap();
    let packed = server.with("content-encoding", "zstd");
    packed.send("POST", "/learn/stream", &bomb).problem(413, "body_too_large", &["limits.expansion_ratio"]);
    packed.send("POST", "/learn", &bomb).problem(413, "body_too_large", &["limits.body_bytes"]);
    assert!(server.peak_memory() < 120, "{}", server.peak_memory());
}

#[test]
fn a_row_of_only_delimiters_takes_no_memory_for_its_cells() {
    let server = Server::capped(CAP, &[("LIMITS_LINE_BYTES", "20000000")]);
    let table = format!("a,label\n{}{}x\n", "1,b\n".repeat(100_000), ",".repeat(10_000_000));
    let summary = server.ask("/learn/stream?format=csv", table);
    assert_eq!((&summary["learned"], &summary["rejected"]), (&json!(100_000), &json!(1)));
    assert!(server.peak_memory() < 150, "{}", server.peak_memory());
}

#[test]
fn a_stream_that_grows_when_decoded_takes_no_more_memory() {
    let server = Server::capped(CAP, &[]);
    server.create("digits", json!({"task": "binary", "bits": 14}));
    let names: Vec<_> = (0..200).map(|column| format!("c{column}")).collect();
    let table = format!("label,{}\n", names.join(",")) + &format!("1{}\n", ",7".repeat(200)).repeat(120_000);
    assert_eq!(server.ask("/models/digits/learn/stream?format=csv", table)["learned"], 120_000);
    assert!(server.peak_memory() < 120, "{}", server.peak_memory());
}

#[test]
fn shapes_are_limited() {
    let server = Server::capped(CAP, &[("LIMITS_CLASSES", "3"), ("LIMITS_ANSWER_PROBABILITIES", "30")]);
    let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    server.ask("/predict", nested(64));
    [65, 1_000_000]
        .iter()
        .for_each(|&depth| server.post("/predict", nested(depth)).problem(422, "nesting_too_deep", &[]));

    server.create("crossed", json!({"task": "binary", "features": {"cross": [["a", "b"]]}}));
    let bags = |size: usize| {
        let bag: Vec<_> = (0..size).map(|member| format!("m{member}")).collect();
        json!({"a": bag, "b": bag, "label": 1})
    };
    server.ask("/models/crossed/learn", bags(999));
    for (path, size) in [("learn", 1000), ("learn", 100_000), ("predict", 100_000)] {
        server.post(&format!("/models/crossed/{path}"), bags(size)).problem(
            413,
            "too_many_features",
            &["limits.features"],
        );
    }

    let summary = server.ask("/learn/stream", lines(&["a", "b", "c", "d", "a"].map(|label| json!({"label": label}))));
    assert_eq!((&summary["learned"], &summary["errors"][0]["code"]), (&json!(4), &json!("too_many_classes")));
    server.ask("/predict", json!(vec![json!({}); 10]));
    server.post("/predict", json!(vec![json!({}); 11])).problem(413, "answer_too_large", &["stream"]);
    assert!(server.peak_memory() < 250, "{}", server.peak_memory());
}

#[test]
fn models_and_their_memory_are_limited() {
    let server = Server::capped(CAP, &[("LIMITS_MODELS", "3"), ("LIMITS_TABLE_BYTES", "230000000")]);
    let put = |name: &str, bits: u8| {
        server.send("PUT", &format!("/models/{name}"), json!({"task": "binary", "bits": bits}).to_string())
    };
    put("a", 23).expect(201);
    put("b", 22).problem(422, "too_much_memory", &["limits.table_bytes"]);
    put("b", 30).problem(422, "too_much_memory", &["lower bits"]);
    server.send("PUT", "/models/b/import", server.model_file("a")).problem(422, "too_much_memory", &[]);
    put("b", 10).expect(201);
    put("c", 10).problem(422, "too_many_models", &["limits.models"]);
    assert!(server.peak_memory() < 60 && server.model_file("a").len() < 2000, "an empty table costs almost nothing");
}

#[test]
fn overload_is_answered_with_429() {
    let server = Server::capped(CAP, &[("LIMITS_STREAMS", "1"), ("LIMITS_CONNECTIONS", "4")]);
    let mut open = Upload::start(&server, "/predict/stream", "");
    open.expect("200 OK");
    let mut refused = Upload::start(&server, "/learn/stream", "");
    refused.expect("limits.streams");
    refused.expect("retry-after: 1");
    drop(refused);
    let _idle = [(); 4].map(|()| Upload::raw(&server, ""));
    let refused = Upload::raw(&server, "GET /healthz HTTP/1.1\r\n\r\n").rest();
    assert!(refused.starts_with("HTTP/1.1 429") && refused.contains("limits.connections"), "{refused}");
}

#[test]
fn stalled_requests_time_out_and_a_quiet_stream_does_not() {
    let server = Server::capped(CAP, &[("LIMITS_HEADER_SECONDS", "0.5"), ("LIMITS_STALL_SECONDS", "0.5")]);
    let mut quiet = Upload::start(&server, "/learn/stream", "");
    quiet.send("{\"label\": \"a\"}\n");
    let half_headers = Upload::raw(&server, "POST /learn HT");
    let half_body = Upload::raw(&server, "POST /learn HTTP/1.1\r\nContent-Length: 99\r\n\r\n{");
    assert!(half_body.rest().contains("body_stalled") && !half_headers.rest().contains("200"));
    std::thread::sleep(Duration::from_millis(700));
    quiet.send("{\"label\": \"b\"}\n");
    assert!(quiet.finish().contains("\"learned\":2"));
}

#[test]
fn answers_that_are_never_read_end_their_stream_with_an_error() {
    let server = Server::capped(CAP, &[("LIMITS_UNREAD_ANSWER_BYTES", "1000000"), ("LIMITS_STALL_SECONDS", "1")]);
    let answers = server
        .post("/predict/stream", format!("{{\"features\": {{}}, \"id\": \"{}\"}}\n", "i".repeat(1000)).repeat(60_000))
        .lines();
    assert_eq!(answers.last().unwrap()["error"]["code"], "answers_not_read");
}

#[test]
fn idle_connections_and_a_slow_reader_hold_nobody_up() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let server = Server::capped(CAP, &[]);
    let _idle: Vec<_> = (0..1000).map(|_| Upload::raw(&server, "")).collect();
    let mut unread = Upload::start(&server, "/predict/stream", "");
    unread.send(&format!("{{\"features\": {{}}, \"id\": \"{}\"}}\n", "i".repeat(1000)).repeat(30_000));
    server.teach("default", &examples("multiclass", 1000, 1));
    assert_eq!(server.ask("/predict", &examples("multiclass", 1, 2)[0])["probabilities"].as_object().unwrap().len(), 3);
}

#[test]
fn a_thousand_small_models_start_save_and_serve() {
    let mut server = Server::new();
    for model in 0..1000 {
        server.create(&format!("m{model}"), json!({"task": "regression", "bits": 12}));
        server.ask(&format!("/models/m{model}/learn"), json!({"x": 1, "label": model}));
    }
    server.stop();
    server.start();
    wait_until("all are listed", || server.get("/models")["models"].as_array().unwrap().len() == 1001);
    (0..1000).for_each(|model| {
        assert_eq!(server.ask(&format!("/models/m{model}/predict"), "{}")["prediction"], f64::from(model))
    });
    assert!(server.peak_memory() < 300, "{}", server.peak_memory());
}
