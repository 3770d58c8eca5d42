//! What a value means, seen through the cells that it touches.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Server, lines, number};

fn cells(server: &Server, model: &str, example: impl ToString) -> Vec<Value> {
    server.ask(&format!("/models/{model}/features"), example)["cells"].as_array().unwrap()[1..].to_vec()
}

fn indices(server: &Server, example: &str) -> BTreeSet<u64> {
    cells(server, "default", example).iter().map(|cell| cell["index"].as_u64().unwrap()).collect()
}

fn names(server: &Server, settings: Value, example: Value) -> Vec<String> {
    server.send("PUT", "/models/m", json!({"task": "binary", "features": settings}).to_string());
    let names: BTreeSet<_> =
        cells(server, "m", example).iter().map(|cell| cell["feature"].as_str().unwrap().to_owned()).collect();
    names.into_iter().collect()
}

#[test]
fn spellings_of_one_example_touch_the_same_cells() {
    let server = Server::new();
    for (one, other) in [
        (r#"{"a": 1, "b": "x y"}"#, r#"{"features": {"b": "\u0078 y", "a": 1.0}}"#),
        (r#"{"a": 48213, "b": 0.26}"#, r#"{"a": "48213", "b": "0.26"}"#),
        (r#"{"user": {"age": 3}, "z": 1}"#, r#"{"user.age": 3, "z": 1}"#),
        (r#"{"a": "x"}"#, r#"{"a": "x", "b": null, "c": "", "d": [], "e": {}}"#),
        (r#"{"é": "café"}"#, r#"{"e\u0301": "cafe\u0301"}"#),
        (r#"{"a": "New York", "b": ["x y"]}"#, r#"{"a": "New\u00a0York", "b": ["x\u202fy"]}"#),
        (r#"{"a": "oslo", "b": 12, "c": ["x"]}"#, r#"{"a": " oslo\u00a0", "b": "12 ", "c": [" x", " "], "d": " "}"#),
        (r#"{"a": ["x", "y"]}"#, r#"{"a": ["y", "x", "y"]}"#),
    ] {
        assert_eq!(indices(&server, one), indices(&server, other), "{one}");
    }
    for (one, other) in [
        (r#"{"a": "bc"}"#, r#"{"ab": "c"}"#),
        (r#"{"a": "A+"}"#, r#"{"a": "A-"}"#),
        (r#"{"a": "007"}"#, r#"{"a": 7}"#),
        (r#"{"a": "68e2"}"#, r#"{"a": 6800}"#),
        (r#"{"a": 9007199254740993}"#, r#"{"a": 9007199254740992}"#),
    ] {
        assert_ne!(indices(&server, one), indices(&server, other), "{one}");
    }
}

#[test]
fn crosses_of_neighbouring_numbers_do_not_share_a_cell() {
    let server = Server::new();
    server.create("m", json!({"task": "regression"}));
    let cross = |(a, b)| {
        let cells = server.ask("/models/m/features", json!({"a": a, "b": b}))["cells"].take();
        cells.as_array().unwrap().iter().find(|cell| cell["feature"] == "a × b").unwrap()["index"].to_string()
    };
    let crosses: std::collections::HashSet<_> = (0..6).flat_map(|a| (0..6).map(move |b| (a, b))).map(cross).collect();
    assert_eq!(crosses.len(), 36);
}

#[test]
fn an_example_does_not_depend_on_the_one_before_it() {
    let server = Server::new();
    for example in [json!({"u": {"k": "a"}}), json!({"features": {"u": {"k": [{"z": 1}]}}})] {
        let answers = server.ask("/features", json!([example, example]));
        assert_eq!(answers[0], answers[1]);
    }
}

#[test]
fn a_word_alone_meets_itself_in_a_sentence_in_any_script() {
    let server = Server::new();
    for (word, sentence) in [
        ("Refund", "I want a refund!"),
        ("STRASSE", "die Straße hier"),
        ("ΟΔΟΣ", "η οδος μου"),
        ("ｆｒｅｅ", "it is free"),
        ("退款", "我想要退款可以吗"),
        ("คืนเงิน", "ฉันต้องการคืนเงินวันนี้"),
    ] {
        let [alone, within] = [word, sentence].map(|text| indices(&server, &json!({"t": text}).to_string()));
        assert!(!alone.is_disjoint(&within), "{word}");
    }
}

#[test]
fn the_spec_says_what_each_field_is() {
    let server = Server::new();
    let example = json!({"t": "big cat", "zip": 750, "ids": [4, 5], "req": {"id": "z"}});
    let settings = json!({"text": ["t"], "categorical": ["zip", "ids"], "ignore": ["req"], "ngrams": 1});
    assert_eq!(names(&server, settings, example), ["ids=4", "ids=5", "t=big", "t=cat", "zip=750"]);
    assert_eq!(
        names(&server, json!({"text": ["t"], "ngrams": 3}), json!({"t": "a b c"})),
        ["t=a", "t=a b", "t=a b c", "t=b", "t=b c", "t=c"]
    );
    let date = json!({"at": "2027-01-02T23:30:00-08:00", "shop": "s"});
    let crossed = ["at", "at.hour=23", "at.hour=23 × shop=s", "at.month=1", "at.weekday=sat", "shop=s"];
    assert_eq!(names(&server, json!({"cross": [["at.hour", "shop"]]}), date), crossed);
    let three = json!({"a": "x", "b": "y", "c": "z"});
    assert!(names(&server, json!({"cross": [["a", "b", "c"]]}), three.clone()).contains(&"a=x × b=y × c=z".into()));
    assert_eq!(names(&server, json!({"cross": "all"}), three).len(), 6);
}

#[test]
fn raw_numbers_are_one_cell_each() {
    let server = Server::new();
    server.create("m", json!({"task": "binary", "features": {"numbers": "raw"}}));
    let found = cells(&server, "m", json!({"n": 2.5, "s": "7", "t": "a b a", "zero": 0}));
    let found: Vec<_> = found.iter().map(|cell| (cell["feature"].as_str().unwrap(), number(&cell["value"]))).collect();
    assert_eq!(found, [("s=7", 1.0), ("n", 2.5), ("t=a", 1.0), ("t=b", 1.0)]);
}

#[test]
fn quotes_around_numbers_change_no_bit() {
    let server = Server::new();
    let stream = |spell: fn(f64) -> serde_json::Value| -> Vec<_> {
        let example = |at: f64| json!({"a": spell(at / 8.0), "b": spell(at % 7.0), "c": spell(at / 3.0), "d": at, "label": at % 2.0});
        (0..200).map(f64::from).map(example).collect()
    };
    let bare = server.run("bare", json!({"task": "binary"}), &stream(|number| json!(number)));
    assert_eq!(bare, server.run("quoted", json!({"task": "binary"}), &stream(|number| json!(number.to_string()))));
}

/// How many cells the field has in an example that holds only it.
fn cell_count(server: &Server, field: &str, value: Value) -> usize {
    cells(server, "m", json!({field: value})).len()
}

#[test]
fn a_field_that_has_only_been_1_has_one_cell_until_it_is_more() {
    let server = Server::new();
    server.create("m", json!({"task": "binary"}));
    let example = |at: usize| json!({"always": 1, format!("hot{}", at % 50): 1, "label": at % 2});
    server.teach("m", &(0..200).map(example).collect::<Vec<_>>());
    let flag = cells(&server, "m", json!({"hot7": 1}));
    assert_eq!((flag.len(), number(&flag[0]["weight"]) > 0.0), (1, true));
    // It would only repeat the bias, so its linear cell is centred away.
    assert_eq!(cell_count(&server, "always", json!(1)), 3);

    server.teach("m", &[json!({"hot7": 2, "label": 1})]);
    let as_number = cells(&server, "m", json!({"hot7": 1}));
    assert_eq!((as_number.len(), &as_number[0]["index"]), (4, &flag[0]["index"]));
}

/// Weights of terms, each field at a scale of its own, beside a price that is there half the time.
fn weighted_terms(count: usize, scale: impl Fn(u32) -> f64) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let example = |at: usize| {
        let (mut example, mut score) = (json!({}), 0.0);
        for term in (0..20).map(|_| 3000f64.powf(0.5 + 0.5 * rng.f64()) as u32).collect::<BTreeSet<_>>() {
            let weight = 0.1 + 0.8 * rng.f64();
            example[format!("t{term}")] = json!(weight * scale(term));
            score += weight * if term % 2 == 0 { 1.0 } else { -1.0 };
        }
        example["price"] = json!((at % 2 == 1).then(|| 0.01 + rng.f64()));
        example["label"] = json!(score > 0.0);
        example
    };
    (0..count).map(example).collect()
}

#[test]
fn rare_weights_have_one_cell_and_are_learned_at_any_scale() {
    let server = Server::new();
    let loss = |name: &str, examples: &[Value]| {
        server.run(name, json!({"task": "binary"}), examples);
        number(&server.get(&format!("/models/{name}"))["quality"]["recent"]["log_loss"])
    };
    let plain = loss("m", &weighted_terms(6000, |_| 1.0));
    let scaled = loss("scaled", &weighted_terms(6000, |term| 10f64.powi(term as i32 % 13 - 6)));
    assert!(plain < 0.45 && (scaled - plain).abs() < 0.02, "{plain} {scaled}");
    assert_eq!([cell_count(&server, "t900", json!(0.5)), cell_count(&server, "price", json!(0.5))], [1, 4]);
}

#[test]
fn a_rare_weight_gets_bins_once_it_is_common() {
    let (server, mut examples) = (Server::new(), weighted_terms(6000, |_| 1.0));
    for (at, example) in examples.iter_mut().enumerate().filter(|(at, _)| at % 10 == 5 || *at >= 3000) {
        example["discount"] = json!(0.1 + (at % 7) as f64);
    }
    server.create("m", json!({"task": "binary"}));
    for (part, cells) in examples.chunks(3000).zip([1, 4]) {
        server.teach("m", part);
        assert_eq!(cell_count(&server, "discount", json!(0.5)), cells);
    }
}

#[test]
fn a_name_repeated_in_a_sparse_row_is_one_field_however_the_rows_are_sent() {
    let server = Server::new();
    let rows: Vec<_> = (0..600).map(|at| format!("{} | n{at}:0.5 a:0.25 word a:0.{at}1\n", at % 5)).collect();
    let answers = [("whole", rows.len()), ("parts", 50)].map(|(name, size)| {
        server.create(name, json!({"task": "regression"}));
        for part in rows.chunks(size) {
            server.ask(&format!("/models/{name}/learn/stream?format=vw"), part.concat());
        }
        assert_eq!(server.get(&format!("/models/{name}"))["fields"]["a"]["count"], rows.len());
        server.predictions(name, &[json!({"a": 0.25, "n7": 0.5})])
    });
    assert_eq!(answers[0], answers[1]);
}

#[test]
fn a_rare_weight_is_measured_against_its_own_field_whatever_its_size() {
    // The last is too small for an f32.
    let (server, units) = (Server::new(), [1.0, 1e-9, 1.234567e4, 1e-60]);
    let examples = weighted_terms(4000, |term| units[term as usize % units.len()]);
    for (task, limit) in [("binary", 4.0), ("regression", f64::INFINITY)] {
        server.create(task, json!({"task": task}));
        let numbered = |example: &Value| {
            let mut example = example.clone();
            example["label"] = json!(u8::from(example["label"] == true));
            example
        };
        server.teach(task, &examples.iter().map(numbered).collect::<Vec<_>>());
        let value = |field: &str, x: f64| number(&cells(&server, task, json!({field: x}))[0]["value"]);
        // A field never seen is its own usual size.
        let usual = value("new", 0.5);
        for (field, unit) in ["t60", "t61", "t62", "t63"].into_iter().zip(units) {
            // The root mean square of a uniform number from 0.1 to 0.9.
            let size = 0.55 * unit;
            let slope = value(field, size);
            assert!((slope / usual - 1.0).abs() < 0.1, "{task} {field}: {slope} against {usual}");
            for multiple in [-21.0, -5.0, 0.01, 3.0, 5.0, 7.0] {
                let expected = (multiple * slope).clamp(-limit * usual, limit * usual);
                let found = value(field, multiple * size);
                assert!(
                    (found / expected - 1.0).abs() < 0.005,
                    "{task} {field} at {multiple}: {found}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn an_embedding_takes_no_bins_from_a_rare_field() {
    let server = Server::new();
    server.create("m", json!({"task": "binary"}));
    let example =
        |at: u32| json!({"v": (at > 4).then(|| vec![0.5; 2000]), "rare": (at % 9 == 8).then_some(0.5), "label": 1});
    server.teach("m", &(0..50).map(example).collect::<Vec<_>>());
    assert_eq!(cell_count(&server, "rare", json!(0.5)), 4);
}

#[test]
fn sparse_rows_give_one_model_and_exact_counts_however_they_are_sent() {
    let (mut server, examples) = (Server::new(), weighted_terms(3000, |_| 1.0));
    for name in ["whole", "parts"] {
        server.create(name, json!({"task": "binary"}));
    }
    server.teach("whole", &examples);
    server.teach("parts", &examples[..500]);
    server.create("late", json!({"task": "binary", "shadow_of": "parts"}));
    examples[500..].chunks(70).for_each(|part| drop(server.ask("/models/parts/learn/stream", lines(part))));
    for _ in ["live", "recovered"] {
        assert_eq!(server.predictions("whole", &examples[..50]), server.predictions("parts", &examples[..50]));
        for (name, seen) in [("whole", &examples[..]), ("parts", &examples), ("late", &examples[500..])] {
            let status = server.get(&format!("/models/{name}"));
            assert_eq!(status["fields"].as_object().unwrap().len(), 1000);
            for (field, tally) in status["fields"].as_object().unwrap() {
                let values: Vec<_> = seen.iter().filter_map(|example| example[field].as_f64()).collect();
                assert_eq!(tally["count"], values.len(), "{name} {field}");
                assert!((number(&tally["mean"]) - values.iter().sum::<f64>() / values.len() as f64).abs() < 1e-9);
            }
        }
        server.crash_and_restart();
    }
}
