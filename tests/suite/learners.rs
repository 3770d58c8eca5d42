//! Published test vectors, and the laws that every learner obeys for every task.
//! `tests/python/test_peers.py` holds the rules to Vowpal Wabbit and scikit-learn.

use serde_json::{Value, json};

use crate::support::{Server, examples, lines, number};

/// A new learner gets the conformance tests by being listed here.
fn every_spec() -> Vec<Value> {
    let for_all_tasks = [
        json!({"algorithm": "auto"}),
        json!({"algorithm": "sgd", "l1": 1e-5, "l2": 1e-3}),
        json!({"algorithm": "adaptive"}),
        json!({"algorithm": "ftrl", "l1": 0.1}),
        json!({"algorithm": "pa"}),
        json!({"algorithm": "pa", "variant": "II"}),
        json!({"algorithm": "pa", "variant": "plain"}),
        json!({"algorithm": "arow"}),
    ];
    let for_classes = [
        json!({"algorithm": "cw"}),
        json!({"algorithm": "cw", "variant": "variance"}),
        json!({"algorithm": "scw"}),
        json!({"algorithm": "scw", "variant": "II"}),
        json!({"algorithm": "sgd", "loss": "hinge", "schedule": "inverse_scaling", "learning_rate": 0.1}),
        json!({"algorithm": "adaptive", "loss": "modified_huber"}),
    ];
    let specs = |tasks: &[&str], learners: &[Value]| -> Vec<Value> {
        tasks
            .iter()
            .flat_map(|task| learners.iter().map(move |learner| json!({"task": task, "bits": 14, "learner": learner})))
            .collect()
    };
    let tasks = ["binary", "multiclass", "multilabel", "regression"];
    [specs(&tasks, &for_all_tasks), specs(&tasks[..3], &for_classes)].concat()
}

fn numbers_in(value: &Value) -> Vec<f64> {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(key, value)| *key != "prediction" || value.is_f64())
            .flat_map(|(_, value)| numbers_in(value))
            .collect(),
        Value::Array(items) => items.iter().flat_map(numbers_in).collect(),
        other => vec![number(other)],
    }
}

#[test]
fn every_learner_learns_and_resumes_exactly() {
    let server = Server::new();
    for spec in every_spec() {
        let task = spec["task"].as_str().unwrap();
        let (stream, probes) = (examples(task, 600, 1), examples(task, 5, 2));
        server.run("batch", spec.clone(), &stream);
        let quality = &server.get("/models/batch")["quality"]["lifetime"];
        assert!(
            quality["accuracy"].as_f64().map_or_else(|| number(&quality["rmse"]) < 0.8, |accuracy| accuracy > 0.75),
            "{spec}: {quality}"
        );

        // Single calls, predictions, weight 0 and a trip through a file must leave no trace.
        server.create("single", spec.clone());
        for example in &stream[..5] {
            server.predictions("single", &probes);
            server.ask("/models/single/learn", example);
            server.ask(
                "/models/single/learn",
                json!({"features": {"x": 1e9, "title": "a new word"}, "label": example["label"], "weight": 0}),
            );
        }
        server.teach("single", &stream[5..300]);
        server.send("PUT", "/models/resumed/import", server.model_file("single")).expect(201);
        server.teach("resumed", &stream[300..]);
        assert!(server.model_file("resumed") == server.model_file("batch"), "{spec}");

        let reordered = |probe: &Value| {
            let members =
                probe["features"].as_object().unwrap().iter().rev().map(|(key, value)| format!("{key:?}: {value}"));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        };
        for probe in &probes {
            let [one, other] = [probe.to_string(), reordered(probe)]
                .map(|body| numbers_in(&server.ask("/models/batch/predict", body)));
            assert!(one.iter().zip(&other).all(|(a, b)| (a - b).abs() < 1e-4), "{spec}: {one:?} {other:?}");
        }
        ["batch", "single", "resumed"]
            .iter()
            .for_each(|name| drop(server.send("DELETE", &format!("/models/{name}"), "")));
    }
}

#[test]
fn no_example_makes_a_model_non_finite() {
    let (server, mut rng) = (Server::new(), fastrand::Rng::with_seed(7));
    let mut extreme = || {
        [0.0, 1.0, 5e-324, 1e-200, 1e-30, 1e12, 1e38, 1e200, f64::MAX][rng.usize(..9)]
            * if rng.bool() { 1.0 } else { -1.0 }
    };
    for (mut spec, numbers) in every_spec().into_iter().flat_map(|spec| [(spec.clone(), "auto"), (spec, "raw")]) {
        spec["features"] = json!({"numbers": numbers, "cross": [["x", "x", "y"]]});
        let mut stream = examples(spec["task"].as_str().unwrap(), 150, 3);
        for example in &mut stream {
            example["features"] =
                json!({"x": extreme(), "y": extreme(), "v": (0..33).map(|_| extreme()).collect::<Vec<_>>()});
            example["weight"] = json!(extreme().abs());
            if example["label"].is_f64() {
                example["label"] = json!(extreme());
            }
        }
        // JSON has no spelling for a number that is not finite, so these would fail to parse.
        let answers = server.run("m", spec.clone(), &stream);
        assert!(numbers_in(&json!(answers)).iter().all(|number| number.abs() < 1e200), "{spec}");
        let status = server.send("PUT", "/models/m/import?replace=true", server.model_file("m"));
        assert_eq!(status.status, 200, "{spec}: {}", status.text());
        server.send("DELETE", "/models/m", "");
    }
}

#[test]
fn the_rules_match_their_test_vectors() {
    let server = Server::new();
    let rows = [
        (1, 1, json!({"f0": 1, "f1": 2})),
        (-1, 2, json!({"f0": 1, "f2": 0.5})),
        (1, 1, json!({"f1": 4, "f2": 1})),
        (-1, 1, json!({"f0": 2, "f1": 1})),
        (1, 1, json!({"f0": 1, "f1": 1, "f2": 1})),
    ];
    let vectors = [
        (json!({"algorithm": "adaptive", "loss": "squared"}), [0.0, 0.386253, -0.226252, 0.044828, -0.173018]),
        (json!({"algorithm": "adaptive", "loss": "logistic"}), [0.0, 0.470703, -0.238432, 0.087860, -0.194066]),
        (json!({"algorithm": "adaptive", "loss": "hinge"}), [0.0, 0.577350, -0.283804, 0.147082, -0.220763]),
        (json!({"algorithm": "ftrl", "l1": 0.1, "l2": 1}), [0.0, 0.2, 0.544163, 0.271896, -0.048874]),
        (json!({"algorithm": "arow"}), [0.0, 0.285714, 0.697074, -0.326010, -0.595646]),
        (json!({"algorithm": "arow", "variant": "B"}), [0.0, 0.285714, 0.714286, -0.082143, -0.518552]),
    ];
    for (position, (learner, expected)) in vectors.into_iter().enumerate() {
        // AROW's vectors have no weights.
        let example = |(label, weight, features): &(i32, i32, Value)| json!({"features": features, "label": label, "weight": if learner["algorithm"] == "arow" { 1 } else { *weight }});
        let spec = json!({"task": "binary", "learner": learner, "features": {"numbers": "raw"}});
        let scores: Vec<_> = server
            .run(&format!("m{position}"), spec, &rows.each_ref().map(example))
            .iter()
            .map(|answer| number(&answer["score"]))
            .collect();
        assert!(
            scores.iter().zip(expected).all(|(score, expected)| (score - expected).abs() < 1e-5),
            "{learner}: {scores:?}"
        );
    }
}

#[test]
fn a_learner_that_diverges_says_so() {
    let server = Server::new();
    server.create("m", json!({"task": "regression", "learner": {"algorithm": "sgd", "learning_rate": 1}, "features": {"numbers": "raw"}}));
    server.ask("/models/m/learn/stream", lines(&vec![json!({"x": 1000, "label": 5}); 50]));
    let status = server.get("/models/m");
    assert_eq!((&status["status"], &status["warnings"][0]["code"]), (&json!("diverged"), &json!("diverged")));
    assert!(server.metric("learnd_diverged_examples_total{model=\"m\"}").unwrap() > 0.0);
}

#[test]
fn heavy_examples_give_the_same_bits_however_they_are_sent() {
    let (server, mut rng) = (Server::new(), fastrand::Rng::with_seed(1));
    let mut text = |words: usize| (0..words).map(|_| format!("w{}", rng.u16(..5000))).collect::<Vec<_>>().join(" ");
    let stream: Vec<_> = (0..120)
        .map(|row| json!({"text": text(if row % 3 == 0 { 900 } else { 5 }), "label": format!("c{}", row % 40)}))
        .collect();
    server.run("batch", json!({"task": "multiclass", "bits": 16}), &stream);
    server.create("single", json!({"task": "multiclass", "bits": 16}));
    stream.iter().for_each(|example| drop(server.ask("/models/single/learn?top=1", example)));
    assert!(server.model_file("batch") == server.model_file("single"));
}

#[test]
fn a_model_is_the_same_with_and_without_avx2() {
    let servers = [Server::new(), Server::with_settings(&[("NO_AVX2", "1")])];
    for (position, spec) in every_spec().into_iter().enumerate() {
        let (name, stream) = (format!("m{position}"), examples(spec["task"].as_str().unwrap(), 200, 1));
        let [wide, narrow] =
            servers.each_ref().map(|server| (server.run(&name, spec.clone(), &stream), server.model_file(&name)));
        assert!(wide == narrow, "{spec}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_allocator_leaves_huge_pages_to_the_tables() {
    let server = Server::new();
    let huge_pages = |process: &str| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.lines().find(|line| line.starts_with("THP_enabled")).map(str::to_owned)
    };
    assert_eq!(huge_pages(&server.id().to_string()), huge_pages("self"));
}
