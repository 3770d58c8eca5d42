//! Several nodes on one NATS server: any node takes any request, and all end up the same.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, Nats, Server, examples, lines, number, wait_until};

fn spec() -> Value {
    json!({"task": "binary", "bits": 16})
}

/// Checks that each node has learned `count` examples and gives the same answers, to the bit.
#[track_caller]
pub fn assert_alike(nodes: &[&Client], model: &str, count: usize) {
    let probes = examples("binary", 20, 99);
    for node in nodes {
        wait_until("the node has caught up", || {
            node.send("GET", "/readyz", "").status == 200 && node.examples(model) >= count as u64
        });
        assert_eq!(node.examples(model), count as u64);
        assert_eq!(node.predictions(model, &probes), nodes[0].predictions(model, &probes));
        assert_eq!(
            node.get(&format!("/models/{model}"))["quality"],
            nodes[0].get(&format!("/models/{model}"))["quality"]
        );
    }
}

#[test]
fn nodes_with_concurrent_writers_are_the_same_to_the_bit_and_as_good_as_one_server() {
    let (nats, single) = (Nats::new(1, ""), Server::new());
    // They start together, and so race to make the catalogue and the default model.
    let nodes = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| Server::node(&nats, &[]))).map(|it| it.join().unwrap())
    });
    let streams = [1, 2, 3].map(|seed| examples("binary", 12_000, seed));
    let statuses = std::thread::scope(|scope| {
        let writers = std::iter::zip(&nodes, &streams).map(|(node, stream)| {
            scope.spawn(move || {
                let status = node.send("PUT", "/models/m", spec().to_string()).status;
                stream[..50].iter().for_each(|example| drop(node.ask("/models/m/learn", example)));
                // This entry is larger than a NATS message.
                node.ask("/models/m/learn", json!(stream[50..9000]));
                node.teach("m", &stream[9000..]);
                status
            })
        });
        writers.collect::<Vec<_>>().into_iter().map(|writer| writer.join().unwrap()).sum::<u16>()
    });
    assert_eq!(statuses, 201 + 200 + 200);
    assert_eq!(nats.streams().len(), 6, "a log and a shelf for the catalogue and each model: {:?}", nats.streams());
    let late = Server::node(&nats, &[]);
    assert_alike(&[&nodes[0], &nodes[1], &nodes[2], &late], "m", 36_000);
    assert_eq!(late.metric("learnd_log_lag_messages{model=\"m\"}"), Some(0.0));

    single.create("m", spec());
    single.teach("m", &streams.concat());
    let [ours, alone] =
        [&late, &single].map(|server| number(&server.get("/models/m")["quality"]["lifetime"]["log_loss"]));
    assert!((ours / alone - 1.0).abs() < 0.02, "{ours} against {alone}");
}

#[test]
fn any_node_takes_any_request() {
    let (nats, single) = (Nats::new(1, ""), Server::new());
    let [a, b] = [(); 2].map(|()| Server::node(&nats, &[]));
    let stream = examples("binary", 400, 1);
    // This is also how a single server's model moves into a cluster.
    single.create("m", spec());
    single.teach("m", &stream[..100]);
    a.send("PUT", "/models/m/import", single.model_file("m")).expect(201);
    assert_alike(&[&single, &a, &b], "m", 100);

    let keyed = |node: &Client, rows| {
        node.with("Idempotency-Key", "k").ask("/models/m/learn/stream", lines(&stream[100..rows]))
    };
    assert_eq!((keyed(&a, 150)["learned"].clone(), keyed(&b, 200)["skipped"].clone()), (json!(50), json!(50)));
    let snapshot = a.snapshot("m");
    let shown = json!({"features": stream[0]["features"], "id": "ad"});
    assert_eq!(a.ask("/models/m/predict?remember=true", &shown)["remembered"], true);
    b.ask("/models/m/label", json!({"id": "ad", "label": 1}));
    a.post("/models/m/label", json!({"id": "ad", "label": 1})).problem(409, "already_labelled", &[]);
    assert_alike(&[&a, &b], "m", 201);
    b.ask(&format!("{snapshot}/restore"), "");
    assert_alike(&[&a, &b], "m", 200);

    // A model that has learned moves to its champion's family, and takes its place.
    b.create("other", json!({"task": "binary", "bits": 12}));
    a.teach("other", &stream[..10]);
    b.send("PATCH", "/models/other", json!({"shadow_of": "m"}).to_string()).expect(200);
    a.teach("m", &stream[200..]);
    b.ask("/models/other/promote", "");
    let late = Server::node(&nats, &[]);
    assert_alike(&[&a, &b, &late], "m", 210);
    assert_alike(&[&a, &b, &late], "other", 400);

    // An example is learned at its deadline though the node that remembered it has gone.
    b.send("PATCH", "/models/m", json!({"pending": {"ttl_seconds": 0.5, "default_label": 0}}).to_string()).expect(200);
    late.ask("/models/m/predict?remember=true", json!({"features": {"x": 1}, "id": 2}));
    drop(late);
    assert_alike(&[&a, &b], "m", 211);

    a.send("DELETE", "/models/m", "").expect(204);
    b.send("GET", "/models/m", "").problem(404, "model_not_found", &[]);
    b.send("DELETE", "/models/other", "").expect(204);
    assert_eq!((a.get("/models")["models"].as_array().unwrap().len(), nats.streams().len()), (1, 4));
}

#[test]
fn a_model_that_moves_while_another_node_teaches_it_loses_nothing() {
    let nats = Nats::new(1, "");
    let [a, b] = [(); 2].map(|()| Server::node(&nats, &[]));
    ["champion", "m"].into_iter().for_each(|name| a.create(name, spec()));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("learning has begun", || a.examples("m") > 20);
            a.send("PATCH", "/models/m", json!({"shadow_of": "champion"}).to_string()).expect(200);
        });
        for (key, example) in examples("binary", 1000, 1).iter().enumerate() {
            let client = b.with("Idempotency-Key", &key.to_string());
            wait_until("the example is learned", || client.post("/models/m/learn", example).status == 200);
        }
    });
    assert_alike(&[&a, &b], "m", 1000);
}

#[test]
fn a_challenger_that_changes_champion_under_load_stays_the_same_on_every_node() {
    let nats = Nats::new(1, "");
    let [a, b] = [(); 2].map(|()| Server::node(&nats, &[]));
    ["old", "new"].into_iter().for_each(|name| a.create(name, spec()));
    a.create("m", json!({"task": "binary", "bits": 16, "shadow_of": "old"}));
    std::thread::scope(|scope| {
        scope
            .spawn(|| examples("binary", 1000, 1).iter().for_each(|example| drop(b.ask("/models/old/learn", example))));
        wait_until("learning has begun", || a.examples("m") > 20);
        a.send("PATCH", "/models/m", json!({"shadow_of": "new"}).to_string()).expect(200);
    });
    assert_alike(&[&a, &b], "m", b.examples("m") as usize);
}

#[test]
fn a_node_starts_without_the_declared_models_that_belong_elsewhere() {
    let (nats, config) = (Nats::new(1, ""), tempfile::NamedTempFile::new().unwrap());
    let declared = "models.big = { task = 'binary', bits = 30 }\nmodels.rival = { task = 'binary', shadow_of = 'big' }";
    std::fs::write(&config, declared).unwrap();
    let path = config.path().to_str().unwrap();
    let node =
        Server::node(&nats, &[("CONFIG", path), ("NATS_MODELS", "default"), ("LIMITS_TABLE_BYTES", "100000000")]);
    assert_eq!(node.get("/models")["models"].as_array().unwrap().len(), 1);
}

#[test]
fn a_node_holds_only_the_models_that_it_is_given() {
    let nats = Nats::new(1, "");
    let (all, some) = (Server::node(&nats, &[]), Server::node(&nats, &[("NATS_MODELS", "ads-*,spam")]));
    ["ads-eu", "demand"].into_iter().for_each(|name| all.create(name, spec()));
    all.create("rival", json!({"task": "binary", "bits": 12, "shadow_of": "ads-eu"}));
    some.teach("ads-eu", &examples("binary", 3, 1));
    let names: Vec<Value> =
        some.get("/models")["models"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect();
    assert_eq!(names, ["ads-eu", "rival"]);
    for (method, path, body) in
        [("POST", "demand/predict", "{}"), ("DELETE", "demand", ""), ("PUT", "new", r#"{"task":"binary"}"#)]
    {
        some.send(method, &format!("/models/{path}"), body).problem(
            421,
            "model_elsewhere",
            &["does not hold", "nats.models"],
        );
    }
    some.post("/models/unheard-of/predict", "{}").problem(404, "model_not_found", &[]);
}

#[test]
fn a_node_logs_in_over_tls_and_keeps_its_password_to_itself() {
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = ["certificate", "key"].map(|name| folder.path().join(name).display().to_string());
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=nats".split(' '));
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]);
    assert!(openssl.args(["-out", &certificate, "-keyout", &key]).output().unwrap().status.success());
    let nats = Nats::new(
        1,
        &format!(
            "authorization {{ user: node, password: \"s3cret/x\" }}
             tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {certificate:?}, verify: true }}"
        ),
    );
    let tls = [("NATS_TLS_AUTHORITY", &*certificate), ("NATS_TLS_CERTIFICATE", &certificate), ("NATS_TLS_KEY", &key)];
    let by_settings =
        Server::node(&nats, &[&tls[..], &[("NATS_USER", "node"), ("NATS_PASSWORD", "s3cret/x")]].concat());
    let by_url = Server::node(
        &nats,
        &[&tls[..], &[("NATS_URL", &nats.url().replace("nats://", "tls://node:s3cret%2Fx@"))]].concat(),
    );
    by_settings.create("m", spec());
    by_url.teach("m", &examples("binary", 3, 1));
    assert!(!(by_settings.log() + &by_url.log()).contains("s3cret"));

    let wrong_password = nats.url().replace("//", "//node:s3cret@");
    for settings in [&tls[..], &[]] {
        let said = Server::stopped(&[settings, &[("NATS_URL", &wrong_password)]].concat()).refusal_to_start();
        assert!(said.contains("NATS refuses the connection") && !said.contains("s3cret"), "{said}");
    }
}
