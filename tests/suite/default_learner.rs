//! What the default learner promises, on generated streams with planted answers.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Server, gauss, number};

fn stream(count: usize, mut example: impl FnMut(usize, &mut Rng) -> Value) -> Vec<Value> {
    let mut rng = Rng::with_seed(11);
    (0..count).map(|row| example(row, &mut rng)).collect()
}

fn linear(_: usize, rng: &mut Rng) -> Value {
    let (x, z, kind) = (gauss(rng), gauss(rng), rng.u8(..5));
    json!({"x": x, "z": z, "kind": format!("k{kind}"), "label": 50.0 + 10.0 * x - 3.0 * z + 2.0 * f64::from(kind) + gauss(rng)})
}

fn mean(answers: &[Value], examples: &[Value], of: impl Fn(&Value, &Value) -> f64) -> f64 {
    answers.iter().zip(examples).map(|(answer, example)| of(answer, &example["label"])).sum::<f64>()
        / answers.len() as f64
}

fn rmse(answers: &[Value], examples: &[Value]) -> f64 {
    mean(answers, examples, |answer, label| (number(&answer["prediction"]) - number(label)).powi(2)).sqrt()
}

fn accuracy(answers: &[Value], examples: &[Value]) -> f64 {
    mean(answers, examples, |answer, label| f64::from(answer["prediction"] == *label))
}

#[test]
fn a_reversed_rule_is_learned_within_a_hundred_examples_and_flagged() {
    let examples = stream(100_200, |row, rng| {
        let (x, z) = (gauss(rng), gauss(rng));
        json!({"x": x, "z": z, "label": u8::from((x + z > 0.0) != (row >= 100_000))})
    });
    let server = Server::new();
    let answers = server.run("m", json!({"task": "binary"}), &examples);
    assert!(accuracy(&answers[100_060..], &examples[100_060..]) > 0.9);
    let drift = &server.get("/models/m")["drift"];
    assert!(drift["count"] == 1 && (100_000.0..100_100.0).contains(&number(&drift["last"]["examples"])), "{drift}");
    assert!(server.log().contains("drift") && server.metric("learnd_drift_events_total{model=\"m\"}") == Some(1.0));
}

#[test]
fn wild_values_do_no_lasting_harm() {
    let (server, clean) = (Server::new(), stream(2000, linear));
    let expected = server.run("clean", json!({"task": "regression"}), &clean);
    for (rows, field) in
        [&[0][..], &[1], &[2], &[0, 1], &[700]].into_iter().flat_map(|rows| [(rows, "x"), (rows, "label")])
    {
        let (mut examples, from) = (clean.clone(), rows[0] + 100);
        rows.iter().for_each(|&row| examples[row][field] = json!(1e12));
        let answers =
            server.run(&format!("{field}-{}-{}", rows[0], rows.len()), json!({"task": "regression"}), &examples);
        let ratio = rmse(&answers[from..], &clean[from..]) / rmse(&expected[from..], &clean[from..]);
        assert!(ratio < 1.02, "{field} in rows {rows:?}: {ratio}");
    }
}

#[test]
fn a_target_that_shifts_or_changes_scale_is_followed() {
    let server = Server::new();
    for (case, (shift, factor)) in [(1000.0, 1.0), (0.0, 1000.0), (0.0, 0.001), (100.0, -1.0)].into_iter().enumerate() {
        let mut examples = stream(10_300, linear);
        examples[10_000..]
            .iter_mut()
            .for_each(|example| example["label"] = json!(shift + factor * number(&example["label"])));
        let answers = server.run(&format!("m{case}"), json!({"task": "regression"}), &examples);
        let error = rmse(&answers[10_100..], &examples[10_100..]) / f64::abs(factor);
        assert!(error < 2.0, "shift {shift}, factor {factor}: {error}");
    }
}

#[test]
fn labels_that_come_sorted_in_runs_do_not_blow_the_model_up() {
    let examples = stream(12_000, |row, rng| {
        let label = if row % 400 < 30 { 400 + row / 60 } else { 2800 + row / 4 } as f64;
        json!({"size": (label / 5000.0).sqrt() + 0.05 * gauss(rng), "grade": format!("g{}", rng.u8(..7)), "label": label})
    });
    let answers = Server::new().run("m", json!({"task": "regression"}), &examples);
    let worst = answers.iter().map(|answer| number(&answer["prediction"]).abs()).fold(0.0, f64::max);
    assert!(worst < 20_000.0, "{worst}");
}

#[test]
fn linear_rules_are_extrapolated() {
    let server = Server::new();
    let houses = stream(2000, |_, rng| {
        let size = rng.u32(500..4000);
        json!({"sqft": size, "beds": rng.u8(1..6), "label": 50_000.0 + 150.0 * f64::from(size) + 5000.0 * gauss(rng)})
    });
    server.run("houses", json!({"task": "regression"}), &houses);
    server.run(
        "trend",
        json!({"task": "regression"}),
        &stream(2000, |row, rng| json!({"time": 1_700_000_000 + 60 * row, "label": row as f64 + 5.0 * gauss(rng)})),
    );
    for (model, example, truth, tolerance) in [
        ("houses", json!({"sqft": 1234, "beds": 3}), 235_100.0, 0.02),
        ("houses", json!({"sqft": 8000, "beds": 3}), 1_250_000.0, 0.05),
        ("trend", json!({"time": 1_700_000_000 + 60 * 3000}), 3000.0, 0.15),
    ] {
        let prediction = number(&server.ask(&format!("/models/{model}/predict"), example)["prediction"]);
        assert!((prediction / truth - 1.0).abs() < tolerance, "{prediction} for {truth}");
    }
}

#[test]
fn a_regression_finds_effects_that_depend_on_each_other() {
    let examples = stream(3000, |_, rng| {
        let (hour, is_workday) = (rng.u8(..24), rng.bool());
        let peak = if is_workday { 8 } else { 14 };
        json!({"hour": hour, "workday": is_workday, "label": if hour.abs_diff(peak) < 2 { 50.0 } else { 10.0 } + gauss(rng)})
    });
    let answers = Server::new().run("m", json!({"task": "regression"}), &examples);
    assert!(rmse(&answers[2000..], &examples[2000..]) < 3.0);
}

#[test]
fn the_unit_of_a_number_does_not_matter() {
    let server = Server::new();
    for (case, (shift, factor)) in [(0.0, 1e-9), (0.0, 1e9), (1.7e9, 1000.0)].into_iter().enumerate() {
        let examples = stream(1500, |_, rng| {
            let x = gauss(rng);
            json!({"x": shift + factor * x, "constant": 7, "id": rng.u64(..), "sometimes": rng.bool().then(|| gauss(rng)), "label": u8::from(x > 0.3)})
        });
        let answers = server.run(&format!("m{case}"), json!({"task": "binary"}), &examples);
        assert!(accuracy(&answers[500..], &examples[500..]) > 0.93, "shift {shift}, factor {factor}");
    }
}

#[test]
fn probabilities_are_true_rates_even_when_rare_or_sampled() {
    let server = Server::new();
    for (name, rate, count, kept_one_in) in [("rare", 0.001, 200_000, 1), ("sampled", 0.03, 300_000, 10)] {
        let mut examples = stream(count, |_, rng| {
            let (is_positive, is_kept) = (rng.f64() < rate, rng.u8(..kept_one_in) == 0);
            let example = json!({"features": {"kind": format!("k{}", rng.u8(..5))}, "label": u8::from(is_positive), "weight": if is_positive { 1 } else { kept_one_in }});
            if is_positive || is_kept { example } else { Value::Null }
        });
        examples.retain(|example| !example.is_null());
        let answers = server.run(name, json!({"task": "binary"}), &examples);
        let half = examples.len() / 2;
        let predicted = mean(&answers[half..], &examples[half..], |answer, _| number(&answer["probability"]));
        assert!((predicted / rate - 1.0).abs() < 1.5 / (rate * count as f64).sqrt() + 0.05, "{name}: {predicted}");
    }
}

#[test]
fn a_few_alternating_examples_are_learned_the_right_way_round() {
    let server = Server::new();
    let examples =
        stream(10, |row, _| json!({"sign": row % 2 == 0, "city": format!("c{}", row % 3), "label": row % 2}));
    server.run("m", json!({"task": "binary"}), &examples);
    assert_eq!(accuracy(server.ask("/models/m/predict", json!(examples)).as_array().unwrap(), &examples), 1.0);
}

#[test]
fn embeddings_dates_unspaced_text_and_many_classes_are_learned() {
    let server = Server::new();
    let embedding = stream(3000, |_, rng| {
        let vector: Vec<f64> = (0..384).map(|_| 0.05 * gauss(rng) + 0.3).collect();
        json!({"label": u8::from(vector[..192].iter().sum::<f64>() > vector[192..].iter().sum()), "vector": vector})
    });
    let dates = stream(1500, |_, rng| {
        let (day, hour) = (rng.u8(1..29), rng.u8(..24));
        json!({"at": format!("2027-02-{day:02}T{hour:02}:15:00Z"), "label": u8::from(day % 7 > 1 && (9..17).contains(&hour))})
    });
    let chinese = stream(
        400,
        |row, rng| json!({"text": format!("{}我们今天{}了", rng.char('一'..'丽'), ["上海", "海上"][row % 2]), "label": row % 2}),
    );
    let classes = stream(6000, |_, rng| {
        let class = rng.u16(..1000);
        json!({"text": format!("about topic{class} and w{}", rng.u16(..300)), "label": format!("c{class}")})
    });
    for (name, task, examples) in [
        ("embedding", "binary", embedding),
        ("dates", "binary", dates),
        ("chinese", "binary", chinese),
        ("classes", "multiclass", classes),
    ] {
        server.create(name, json!({"task": task}));
        let (taught, held_out) = examples.split_at(examples.len() - 200);
        server.teach(name, taught);
        let accuracy = accuracy(
            server.ask(&format!("/models/{name}/predict?top=1"), json!(held_out)).as_array().unwrap(),
            held_out,
        );
        assert!(accuracy > 0.85, "{name}: {accuracy}");
    }
}
