//! Settings, keys, web pages and TLS.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Server, Upload};

fn configured(toml: &str, settings: &[(&str, &str)]) -> Server {
    let mut server = Server::stopped(settings);
    let path = server.folder.path().join("learnd.toml");
    fs::write(&path, toml).unwrap();
    server.variables.push(("LEARND_CONFIG".into(), path.display().to_string()));
    server
}

fn refusal(server: &Server) -> String {
    let output = server.command().output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn wrong_settings_are_named_and_keys_are_not() {
    for (toml, word) in [
        ("[limits]\nbody_byte = 1", "body_byte"),
        ("[limits]\nnesting = 1000", "limits.nesting"),
        ("[models.m]\ntask = 'binary'\nbits = 3", "models.m"),
        ("keys = ['hunter2']", "keys"),
        ("api_key = hunter2", "line 1"),
    ] {
        let message = refusal(&configured(toml, &[]));
        assert!(message.contains(word) && !message.contains("hunter2"), "{message}");
    }
    assert!(refusal(&Server::stopped(&[("LISTEN", "0.0.0.0:0")])).contains("LEARND_API_KEY"));
    assert!(refusal(&Server::stopped(&[("API_KEY", "")])).contains("empty"));
}

#[test]
fn variables_override_the_file_and_a_declared_model_is_never_touched() {
    let mut server =
        configured("[limits]\nmodels = 1\n[models.m]\ntask = 'binary'", &[("LIMITS_MODELS", "2"), ("PORT", "tcp://x")]);
    server.start();
    assert!(server.log().contains("LEARND_PORT"));
    server.kill();
    fs::write(server.folder.path().join("learnd.toml"), "[models.m]\ntask = 'regression'").unwrap();
    server.start();
    assert!(server.get("/models/m")["spec"]["task"] == "binary" && server.log().contains("differs"));
}

#[test]
fn a_key_does_what_its_roles_and_models_allow() {
    let roles = ["predict", "learn", "monitor", "admin"];
    let keys = roles.map(|role| format!("{{key = 'secret-{role}', roles = ['{role}']}}")).join(",");
    let mut server = configured(
        &format!("keys = [{keys}, {{key = 'secret-own', roles = ['admin'], models = ['own']}}]"),
        &[("LOG_LEVEL", "debug")],
    );
    server.start();
    let with_key = |role: &str| server.with("authorization", &format!("Bearer secret-{role}"));
    let example = r#"{"features": {}, "label": "a", "id": 1}"#;
    for (method, path, needed) in [
        ("POST", "/predict", "predict"),
        ("POST", "/models/default/features", "predict"),
        ("POST", "/predict?remember=true", "learn"),
        ("POST", "/models/default/learn/stream", "learn"),
        ("GET", "/metrics", "monitor"),
        ("GET", "/models/default/snapshots", "monitor"),
        ("POST", "/models/default/snapshots", "admin"),
        ("GET", "/models/default/snapshots/1", "admin"),
        ("DELETE", "/models/none", "admin"),
    ] {
        for role in roles.into_iter().chain(["own"]) {
            assert_eq!(
                with_key(role).send(method, path, example).status != 403,
                role == needed || role == "admin",
                "{role} {path}"
            );
        }
        server.send(method, path, example).problem(401, "unauthorized", &[]);
        with_key("admi").send(method, path, example).expect(401);
    }
    with_key("own")
        .send("PUT", "/models/own", json!({"task": "multiclass", "shadow_of": "default"}).to_string())
        .expect(403);
    with_key("own").create("own", json!({"task": "binary"}));
    assert_eq!(with_key("own").get("/models")["models"].as_array().unwrap().len(), 1);
    ["/healthz", "/readyz", "/openapi.yaml", "/"]
        .iter()
        .for_each(|path| drop(server.send("GET", path, "").expect(200)));
    assert!(!server.log().contains("secret"));
}

#[test]
fn without_a_key_a_web_page_is_kept_out() {
    let server = Server::new();
    for origin in ["https://example.com", "null", "http://127.0.0.1:1"] {
        server.with("origin", origin).post("/learn", json!({"label": "a"})).problem(403, "forbidden", &["Origin"]);
    }
    server.with("origin", &server.url).ask("/predict", "{}");
    let rebound = Upload::raw(&server, "GET /models HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n");
    assert!(rebound.rest().starts_with("HTTP/1.1 403"));
}

#[test]
fn tls_is_built_in() {
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(options.split(' '))
            .args(["-out", &certificate, "-keyout", &key])
            .output()
            .unwrap()
            .status
            .success()
    );
    let server = Server::with_settings(&[("TLS_CERTIFICATE", &certificate), ("TLS_KEY", &key)]);
    let data = folder.path().join("one.ndjson");
    fs::write(&data, "{\"label\": \"a\"}").unwrap();
    let sent = crate::support::learnd()
        .arg("send")
        .arg(data)
        .args(["--url", &server.url, "--ca-certificate", &certificate])
        .output()
        .unwrap();
    assert!(
        server.url.starts_with("https://") && String::from_utf8_lossy(&sent.stdout).contains("learned 1"),
        "{sent:?}"
    );
}
