//! Explanations, warnings, history and challengers.

use fastrand::Rng;
use serde_json::{Value, json};

use super::LOG;
use crate::support::{Server, examples, gauss, number};

#[test]
fn contributions_add_up_and_the_planted_cause_comes_first() {
    let server = Server::on(LOG, &[]);
    for (case, task) in ["binary", "multiclass", "multilabel", "regression"].into_iter().enumerate() {
        for algorithm in ["auto", "sgd", "arow"] {
            let mut stream = examples("binary", 1500, 1);
            for example in &mut stream {
                let is_cause = example["features"]["new"] == true;
                example["features"]["new"] = json!(is_cause.then_some("cheap"));
                example["label"] = [
                    json!(is_cause),
                    json!(is_cause),
                    if is_cause { json!(["a"]) } else { json!([]) },
                    json!(u8::from(is_cause)),
                ][case]
                    .clone();
            }
            let name = format!("{task}-{algorithm}");
            server.run(&name, json!({"task": task, "learner": {"algorithm": algorithm}, "features": {"cross": [["user.kind", "tags"]]}}), &stream);
            let probe = stream.iter().find(|example| example["features"]["new"] == "cheap").unwrap();
            let answer = server.ask(&format!("/models/{name}/predict?explain=true"), probe);
            let shares = answer["contributions"].as_array().unwrap();
            assert!(
                (shares.iter().map(|share| number(&share["contribution"])).sum::<f64>() - number(&answer["score"]))
                    .abs()
                    < 1e-6
            );
            assert_eq!(
                shares.iter().find(|share| share["feature"] != "bias").unwrap()["feature"],
                "new=cheap",
                "{name}"
            );
            for feature in ["x", "title=thing number", "tags=common"] {
                assert_eq!(shares.iter().filter(|share| share["feature"] == feature).count(), 1, "{feature}");
            }
        }
    }
    // The bias takes what is left, so this is what shows that the other shares are right.
    let probe = &examples("binary", 1, 2)[0];
    let cells = server.ask("/models/binary-arow/features", probe);
    let total: f64 =
        cells["cells"].as_array().unwrap().iter().map(|cell| number(&cell["value"]) * number(&cell["weight"])).sum();
    assert!((total - number(&server.ask("/models/binary-arow/predict", probe)["score"])).abs() < 1e-6);
    let left_over = |probe: &Value| {
        let answer = server.ask("/models/regression-auto/predict?explain=true", probe);
        number(
            &answer["contributions"].as_array().unwrap().iter().find(|share| share["feature"] == "bias").unwrap()["contribution"],
        )
    };
    assert!((left_over(probe) - left_over(&json!({}))).abs() < 1e-4);
}

#[test]
fn broken_inputs_are_warned_of_by_name() {
    let mut server = Server::on(LOG, &[]);
    let stream: Vec<_> =
        (0..3000).map(|row| json!({"age": 20 + row % 2 * 10, "user": format!("u{row}"), "label": row % 2})).collect();
    server.run("m", json!({"task": "binary", "bits": 10, "features": {"ignore": ["usr"]}}), &stream);
    server.crash_and_restart();
    server.predictions("m", &vec![json!({"Age": 20, "user": "u1"}); 20]);
    let status = server.get("/models/m");
    let warnings: Vec<_> = status["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| json!([warning["code"], warning["field"]]))
        .collect();
    assert_eq!(
        json!(warnings),
        json!([["missing_field", "age"], ["unmatched_name", "usr"], ["unseen_field", "Age"], ["table_full", null]])
    );
    assert_eq!(
        status["fields"]["age"],
        json!({"count": 3000, "mean": 25.0, "deviation": 5.0, "min": 20.0, "max": 30.0})
    );
    server.predictions("m", &stream);
    assert_eq!(server.get("/models/m")["warnings"].as_array().unwrap().len(), 2);
}

/// `STEADY_EXAMPLES=1000000` gives the long version.
#[test]
fn a_steady_stream_raises_no_alarm_and_its_history_is_bounded() {
    let count = std::env::var("STEADY_EXAMPLES").map_or(200_000, |count| count.parse().unwrap());
    let (mut server, mut rng) = (Server::on(LOG, &[]), Rng::with_seed(2));
    for (task, loss) in [("binary", "log_loss"), ("regression", "rmse")] {
        let example = |_| {
            let (x, noise) = (gauss(&mut rng), gauss(&mut rng));
            json!({"x": x, "label": if task == "binary" { json!(x + noise > 1.0) } else { json!(3.0 * x + noise) }})
        };
        server.create(task, json!({"task": task}));
        server.teach(task, &(0..count).map(example).collect::<Vec<_>>());
        let quality = server.get(&format!("/models/{task}/quality"));
        let history = quality["history"].as_array().unwrap();
        let last = history.last().unwrap();
        assert_eq!((history.len(), &quality["drift_events"]), (200, &json!([])));
        assert!(number(&last["model"][loss]) < 0.85 * number(&last["baseline"][loss]), "{last}");
        server.stop();
        server.start();
        assert_eq!(server.get(&format!("/models/{task}/quality")), quality);
    }
}

#[test]
fn a_better_challenger_is_reported_and_promoted_under_load() {
    let (mut server, mut rng) = (Server::on(LOG, &[]), Rng::with_seed(1));
    let xor = |_| {
        let (a, b) = (rng.bool(), rng.bool());
        json!({"a": a, "b": b, "label": u8::from(a != b)})
    };
    let stream: Vec<_> = (0..1000).map(xor).collect();
    server.create("m", json!({"task": "binary"}));
    server.create("twin", json!({"task": "binary", "shadow_of": "m"}));
    server.run("crossed", json!({"task": "binary", "features": {"cross": "all"}}), &stream[..10]);
    server.send("PATCH", "/models/crossed", r#"{"shadow_of": "m"}"#).expect(200);
    server.teach("m", &stream);
    let verdict = |server: &Server, name: &str| server.get(&format!("/models/{name}"))["comparison"]["verdict"].clone();
    assert_eq!([verdict(&server, "twin"), verdict(&server, "crossed")], ["level", "better"]);
    assert_eq!(server.predictions("twin", &stream[..9]), server.predictions("m", &stream[..9]));

    let mut taught = 1010;
    std::thread::scope(|scope| {
        let promoting =
            scope.spawn(|| (0..11).for_each(|_| drop(server.post("/models/crossed/promote", "").expect(200))));
        while !promoting.is_finished() {
            server.teach("m", &stream[..10]);
            server.ask("/models/m/predict", &stream[0]);
            taught += 10;
        }
    });
    server.crash_and_restart();
    assert_eq!(
        (server.get("/models/m")["spec"]["features"]["cross"].clone(), server.examples("m")),
        (json!("all"), taught)
    );
    assert_eq!(verdict(&server, "crossed"), "worse");
    server.post("/models/m/promote", "").problem(409, "conflict", &["not a challenger"]);
    server.send("DELETE", "/models/m", "").expect(204);
    assert_eq!(server.get("/models/twin")["spec"].get("shadow_of"), None);
}

#[test]
fn a_retired_class_is_no_longer_predicted() {
    let mut server = Server::on(LOG, &[]);
    server.teach("default", &["a/b c", "x", "y"].map(|label| json!({"word": label, "label": label})));
    server.send("DELETE", "/models/default/classes/a%2Fb%20c", "").expect(204);
    server.send("DELETE", "/models/default/classes/z", "").problem(404, "class_not_found", &[]);
    server.crash_and_restart();
    let probabilities = server.ask("/predict", json!({"word": "a/b c"}))["probabilities"].clone();
    assert!(
        probabilities.as_object().unwrap().len() == 2
            && (number(&probabilities["x"]) + number(&probabilities["y"]) - 1.0).abs() < 1e-12
    );
}
