//! The contract: models, examples, labels, answers and errors.

use serde_json::{Value, json};

use super::LOG;
use crate::support::{Server, examples, number};

#[test]
fn the_default_model_learns_from_one_sentence_of_each_class() {
    let server = Server::on(LOG, &[]);
    assert_eq!(server.ask("/predict", json!({"text": "hello"})), json!({"prediction": null, "probabilities": {}}));
    let sentences = [("Win a free prize now", "spam"), ("Lunch meeting moved to noon", "ham")];
    for (count, (text, label)) in (1..).zip(sentences) {
        assert_eq!(server.ask("/learn", json!({"text": text, "label": label}))["examples"], count);
    }
    for (sentence, label) in sentences {
        for text in sentence.split(' ').chain([sentence]) {
            assert_eq!(server.ask("/predict", json!({"text": text}))["prediction"], label, "{text}");
        }
    }
}

#[test]
fn a_model_is_created_replaced_and_deleted() {
    let server = Server::on(LOG, &[]);
    let put = |spec: Value| server.send("PUT", "/models/m", spec.to_string());
    let spec = put(json!({"task": "regression"})).expect(201).json()["spec"].clone();
    assert_eq!(
        (&spec["bits"], &spec["learner"]["algorithm"], &spec["features"]["ngrams"]),
        (&json!(22), &json!("auto"), &json!(2))
    );
    put(spec).expect(200);
    put(json!({"task": "binary"})).expect(200);
    server.teach("m", &examples("binary", 5, 0));
    put(json!({"task": "binary"})).expect(200);
    put(json!({"task": "binary", "bits": 20})).problem(409, "model_exists", &["DELETE"]);
    assert_eq!(server.get("/models")["models"][1]["examples"], 5);
    server.send("DELETE", "/models/m", "").expect(204);
    server.post("/models/m/predict", "{}").problem(404, "model_not_found", &["PUT /models/m"]);
    server.send("PUT", "/models/..%2Fx", r#"{"task": "binary"}"#).problem(422, "invalid_name", &[]);
}

#[test]
fn a_spec_that_cannot_work_is_refused_with_its_remedy() {
    let server = Server::on(LOG, &[]);
    for (spec, word) in [
        (json!({}), "multilabel"),
        (json!({"task": "binary", "bitz": 3}), "bitz"),
        (json!({"task": "binary", "bits": 300}), "10 to 30"),
        (json!({"task": "binary", "classes": ["a"]}), "two classes"),
        (json!({"task": "multiclass", "classes": [1, "1"]}), "twice"),
        (json!({"task": "binary", "learner": "arow"}), "algorithm"),
        (json!({"task": "binary", "learner": {"learning_rate": 1}}), "no settings"),
        (json!({"task": "binary", "learner": {"algorithm": "arow", "r": 0}}), "learner.r"),
        (json!({"task": "binary", "learner": {"algorithm": "sgd", "loss": "poisson"}}), "regression"),
        (json!({"task": "binary", "learner": {"algorithm": "sgd", "schedule": "optimal"}}), "l2"),
        (json!({"task": "regression", "learner": {"algorithm": "cw"}}), "arow"),
        (json!({"task": "binary", "features": {"cross": [["a"]]}}), "pairs"),
        (json!({"task": "binary", "features": {"ignore": ["a"], "text": ["a.b"]}}), "a.b"),
        (json!({"task": "binary", "pending": {"default_label": "maybe"}}), "default_label"),
        (json!({"task": "binary", "shadow_of": "default"}), "another task"),
    ] {
        server.send("PUT", "/models/m", spec.to_string()).problem(422, "invalid_spec", &[word]);
    }
    assert_eq!(server.get("/models")["models"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bad_example_is_named_and_changes_nothing() {
    let server = Server::on(LOG, &[]);
    server.create("m", json!({"task": "binary"}));
    server.teach("m", &examples("binary", 20, 0));
    let before = server.model_file("m");
    let deep = format!("{{\"a\": {}1{}}}", "[".repeat(100), "]".repeat(100));
    for (body, status, code, words) in [
        (&b"{\"a\": 1,"[..], 400, "invalid_json", &["column 9"][..]),
        (b"{\"a\": NaN, \"label\": 1}", 400, "invalid_json", &["\"a\"", "null"]),
        (b"{\"a\": \"\xff\", \"label\": 1}", 400, "invalid_utf8", &["\"a\""]),
        (b"{\"a\": 1e999, \"label\": 1}", 422, "invalid_example", &["\"a\"", "finite"]),
        (b"{\"a\": 1}", 422, "missing_label", &[]),
        (b"{\"a\": 1, \"label\": 2}", 422, "invalid_label", &["classes"]),
        (b"{\"a\": 1, \"label\": 0.5}", 422, "invalid_label", &["regression"]),
        (b"{\"features\": {}, \"label\": 1, \"weight\": -1}", 422, "invalid_weight", &["weight"]),
        (b"{\"features\": {}, \"label\": 1, \"extra\": 1}", 422, "invalid_example", &["extra"]),
        (b"[{\"a\": 1, \"label\": 1}, {\"a\": 1}]", 422, "missing_label", &["item 2"]),
        (deep.as_bytes(), 422, "nesting_too_deep", &["limits.nesting"]),
    ] {
        server.send("POST", "/models/m/learn", body).problem(status, code, words);
    }
    server.post("/models/m/learn?lable=y", "{}").problem(400, "invalid_query", &["lable"]);
    assert!(server.model_file("m") == before);
}

#[test]
fn a_class_has_many_spellings_and_is_answered_as_first_taught() {
    let server = Server::on(LOG, &[]);
    for label in [json!("1"), json!(1), json!(1.0), json!("+1"), json!(true), json!("True")] {
        server.ask("/learn", json!({"a": "x", "label": label}));
    }
    assert_eq!(server.get("/models/default")["classes"], json!(["1", true]));
    assert_eq!(server.ask("/predict?top=1", json!({"a": "x"}))["probabilities"].as_object().unwrap().len(), 1);
    for (name, spec, positive, negative) in [
        ("words", json!({"task": "binary"}), json!("Yes"), json!("NO")),
        ("signs", json!({"task": "binary"}), json!(1), json!(-1)),
        ("declared", json!({"task": "binary", "classes": ["stay", "leave"]}), json!("leave"), json!("stay")),
    ] {
        let taught = [json!({"a": "up", "label": positive}), json!({"a": "down", "label": negative})];
        server.run(name, spec, &[taught.clone(), taught.clone()].concat());
        let answers = server.ask(&format!("/models/{name}/predict"), json!(taught));
        assert_eq!([&answers[0]["prediction"], &answers[1]["prediction"]], [&positive, &negative]);
        assert!(number(&answers[0]["probability"]) > 0.5 && number(&answers[1]["score"]) < 0.0);
    }
}

#[test]
fn the_default_model_refuses_quantities_and_a_refused_array_adds_no_class() {
    let server = Server::on(LOG, &[]);
    let numbered = |count: u32| json!((0..count).map(|label| json!({"a": 1, "label": label})).collect::<Vec<_>>());
    server.post("/learn", numbered(33)).problem(422, "too_many_classes", &["item 33", "regression"]);
    assert_eq!(server.get("/models/default")["classes"], json!([]));
    assert_eq!(server.ask("/learn", numbered(32))[31]["examples"], 32);
}

#[test]
fn flat_records_take_their_roles_from_the_query() {
    let server = Server::on(LOG, &[]);
    ["flat", "wrapped"].iter().for_each(|name| server.create(name, json!({"task": "binary"})));
    let answer =
        server.ask("/models/flat/learn?label=y&weight=w&id=key", json!({"features": "x", "y": 1, "w": 2, "key": 7}));
    assert_eq!(answer["id"], 7);
    server.ask("/models/wrapped/learn", json!({"features": {"features": "x"}, "label": 1, "weight": 2}));
    assert!(server.model_file("flat") == server.model_file("wrapped"));
}

#[test]
fn quality_is_that_of_the_predictions_made_before_learning() {
    let (server, stream) = (Server::on(LOG, &[]), examples("binary", 1500, 1));
    let answers = server.run("m", json!({"task": "binary"}), &stream);
    let scored: Vec<(f64, bool)> =
        answers.iter().zip(&stream).map(|(answer, it)| (number(&answer["probability"]), it["label"] == 1)).collect();
    let quality = &server.get("/models/m")["quality"];
    for (window, scored) in [("lifetime", &scored[..]), ("recent", &scored[500..])] {
        let mean = |of: &dyn Fn(&(f64, bool)) -> f64| scored.iter().map(of).sum::<f64>() / scored.len() as f64;
        let ordered = mean(&|&(p, y)| mean(&|&(q, z)| f64::from(y && !z && p > q)));
        let positives = mean(&|&(_, y)| y.into());
        for (name, expected, tolerance) in [
            ("log_loss", mean(&|&(p, y)| -(if y { p } else { 1.0 - p }).clamp(1e-6, 1.0 - 1e-6).ln()), 1e-9),
            ("accuracy", mean(&|&(p, y)| f64::from((p > 0.5) == y)), 1e-9),
            ("auc", ordered / (positives * (1.0 - positives)), 1e-4),
        ] {
            assert!(
                (number(&quality[window][name]) - expected).abs() < tolerance,
                "{window} {name}: {quality} against {expected}"
            );
        }
    }
}

#[test]
fn a_snapshot_is_restored_downloaded_and_imported() {
    let (server, probes) = (Server::on(LOG, &[]), examples("binary", 10, 9));
    server.run("m", json!({"task": "binary"}), &examples("binary", 50, 1));
    let (snapshot, early) = (server.snapshot("m"), server.predictions("m", &probes));
    assert_eq!(server.snapshot("m"), snapshot, "an idle model is not saved again");
    server.teach("m", &examples("binary", 50, 2));
    let late = server.predictions("m", &probes);

    server.post(&format!("{snapshot}/restore"), "").expect(200);
    assert_eq!(server.predictions("m", &probes), early);
    let before_restore = &server.get("/models/m/snapshots")["snapshots"][0];
    assert_eq!(before_restore["examples"], 100);
    let file = server.send("GET", &format!("/models/m/snapshots/{}", before_restore["id"].as_str().unwrap()), "").body;
    server.send("PUT", "/models/copy/import", &file).expect(201);
    server.send("PUT", "/models/m/import", &file).problem(409, "model_exists", &["replace=true"]);
    server.send("PUT", "/models/m/import?replace=true", &file).expect(200);
    assert_eq!([server.predictions("copy", &probes), server.predictions("m", &probes)], [late.clone(), late]);

    let changed = |at: usize| [&file[..at], &[file[at] ^ 4], &file[at + 1..]].concat();
    for (bad, word) in [
        (file[..file.len() - 1].to_vec(), "cut short"),
        (changed(file.len() / 2), "damaged"),
        (changed(8), "newer"),
        (changed(0), "not a learnd"),
    ] {
        server.send("PUT", "/models/m/import?replace=true", bad).problem(422, "invalid_model_file", &[word]);
    }
    server.send("GET", "/models/m/snapshots/..%2F..%2Flock", "").problem(404, "snapshot_not_found", &[]);
}

#[test]
fn no_request_fails_while_a_model_is_replaced() {
    let server = Server::on(LOG, &[]);
    server.run("m", json!({"task": "binary", "bits": 16}), &examples("binary", 50, 1));
    let file = server.model_file("m");
    std::thread::scope(|scope| {
        let importing = scope.spawn(|| {
            (0..10).for_each(|_| drop(server.send("PUT", "/models/m/import?replace=true", &file).expect(200)))
        });
        while !importing.is_finished() {
            server.teach("m", &examples("binary", 5, 2));
            assert_eq!(server.predictions("m", &examples("binary", 5, 3)).matches("probability").count(), 5);
        }
    });
}

#[test]
fn a_key_makes_a_request_safe_to_repeat() {
    let server = Server::on(LOG, &[]);
    let (keyed, example) = (server.with("idempotency-key", "k"), json!({"a": 1, "b": "x", "label": "yes"}));
    assert_eq!(keyed.ask("/learn", &example).get("skipped"), None);
    let repeated = keyed.ask("/learn", r#"{"label": "yes", "b": "x", "a": 1.0}"#);
    assert_eq!(
        (&repeated["skipped"], &repeated["examples"], &repeated["prediction"]),
        (&json!(true), &json!(1), &json!("yes"))
    );
    keyed.post("/learn", json!({"a": 2, "label": "yes"})).problem(409, "idempotency_conflict", &[]);
    keyed.post("/learn", json!([example, example])).problem(409, "idempotency_conflict", &[]);
    assert_eq!(server.examples("default"), 1);
}

#[test]
fn a_body_that_is_not_read_ends_its_connection_and_the_answer_says_so() {
    let server = Server::on(LOG, &[]);
    for (method, path) in [("GET", "/metrics"), ("POST", "/models/default/snapshots")] {
        assert_eq!(server.send(method, path, "{}").headers["connection"], "close");
    }
    assert!(!server.post("/predict", "{}").headers.contains_key("connection"));
}
