//! What a value means, seen through the cells that it touches.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Server, number};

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
