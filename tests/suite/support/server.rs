//! The real binary on a free port, and a client for it.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Nats, lines, wait_until};

/// The binary, with no settings from the caller's environment.
pub fn learnd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_learnd"));
    std::env::vars().filter(|(name, _)| name.starts_with("LEARND_")).for_each(|(name, _)| _ = command.env_remove(name));
    command
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{} is not JSON: {}", self.status, self.text()))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    /// Checks that it is this problem, and that its detail has each of `words`.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str, words: &[&str]) {
        let problem = self.json();
        assert_eq!((self.status, problem["code"].as_str()), (status, Some(code)), "{problem}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        words
            .iter()
            .for_each(|word| assert!(problem["detail"].as_str().unwrap().contains(word), "{word} is not in {problem}"));
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn try_send(&self, method: &str, path: &str, body: &[u8]) -> Result<Answer, ureq::Error> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let (head, mut body) = self.agent.run(request.body(body)?)?.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.with_config().limit(u64::MAX).read_to_vec()?,
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Answer {
        self.try_send(method, path, body.as_ref()).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.send("POST", path, body.to_string())
    }

    #[track_caller]
    pub fn ask(&self, path: &str, body: impl ToString) -> Value {
        self.post(path, body).expect(200).json()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, "").expect(200).json()
    }

    #[track_caller]
    pub fn create(&self, name: &str, spec: Value) {
        self.send("PUT", &format!("/models/{name}"), spec.to_string()).expect(201);
    }

    #[track_caller]
    pub fn teach(&self, name: &str, examples: &[Value]) {
        let summary = self.ask(&format!("/models/{name}/learn/stream"), lines(examples));
        assert_eq!(summary, json!({"learned": examples.len(), "rejected": 0, "skipped": 0, "errors": []}));
    }

    /// The answers as text, which shows every bit of them.
    #[track_caller]
    pub fn predictions(&self, name: &str, examples: &[Value]) -> String {
        self.post(&format!("/models/{name}/predict/stream"), lines(examples)).expect(200).text()
    }

    /// Makes a model, teaches it, and returns the prediction made before each example was learned.
    #[track_caller]
    pub fn run(&self, name: &str, spec: Value, examples: &[Value]) -> Vec<Value> {
        self.create(name, spec);
        let mut answers = self.post(&format!("/models/{name}/learn/stream?predictions=true"), lines(examples)).lines();
        assert_eq!(answers.pop().unwrap()["learned"], examples.len());
        answers
    }

    #[track_caller]
    pub fn examples(&self, name: &str) -> u64 {
        self.get(&format!("/models/{name}"))["examples"].as_u64().unwrap()
    }

    /// Takes a snapshot, and returns its path.
    #[track_caller]
    pub fn snapshot(&self, name: &str) -> String {
        let path = format!("/models/{name}/snapshots");
        format!("{path}/{}", self.post(&path, "").expect(201).json()["id"].as_str().unwrap())
    }

    #[track_caller]
    pub fn model_file(&self, name: &str) -> Vec<u8> {
        self.send("GET", &self.snapshot(name), "").expect(200).body
    }

    /// The value of the series that starts with `series`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.send("GET", "/metrics", "").expect(200).text();
        text.lines().find(|line| line.starts_with(series)).map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }
}

#[derive(Clone, Copy)]
pub enum Log {
    Local,
    Nats,
}

pub struct Server {
    pub folder: TempDir,
    pub variables: Vec<(String, String)>,
    process: Option<Child>,
    client: Client,
    own_nats: Option<Nats>,
    /// In MiB. An allocation past it fails, and ends the server.
    memory_cap: Option<u64>,
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Server {
    pub fn new() -> Self {
        Self::with_settings(&[])
    }

    /// `settings` are variables, without `LEARND_`.
    pub fn with_settings(settings: &[(&str, &str)]) -> Self {
        let mut server = Self::stopped(settings);
        server.start();
        server
    }

    /// The cap also counts what is reserved and never touched, such as an empty table.
    pub fn capped(mebibytes: u64, settings: &[(&str, &str)]) -> Self {
        let mut server = Self::stopped(settings);
        server.memory_cap = Some(mebibytes);
        // Each worker thread reserves a stack.
        server.variables.push(("TOKIO_WORKER_THREADS".into(), "2".into()));
        server.start();
        server
    }

    pub fn on(log: Log, settings: &[(&str, &str)]) -> Self {
        let Log::Nats = log else { return Self::with_settings(settings) };
        let nats = Nats::new(1, "");
        let mut server = Self::node(&nats, settings);
        server.own_nats = Some(nats);
        server
    }

    pub fn node(nats: &Nats, settings: &[(&str, &str)]) -> Self {
        Self::with_settings(&[&[("NATS_URL", nats.url().as_str())], settings].concat())
    }

    pub fn stopped(settings: &[(&str, &str)]) -> Self {
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .allow_non_standard_methods(true)
            .build()
            .into();
        Self {
            folder: TempDir::new().unwrap(),
            variables: settings.iter().map(|(name, value)| (format!("LEARND_{name}"), (*value).into())).collect(),
            process: None,
            own_nats: None,
            memory_cap: None,
            client: Client { url: String::new(), agent, headers: Vec::new() },
        }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn command(&self) -> Command {
        let mut command = learnd();
        if let Some(cap) = self.memory_cap {
            let binary = std::mem::replace(&mut command, Command::new("prlimit"));
            command.env_clear().arg(format!("--data={}", cap << 20)).arg(binary.get_program());
        }
        command
            .arg("serve")
            .arg("--data-dir")
            .arg(self.data_dir())
            .env("LEARND_LISTEN", "127.0.0.1:0")
            .envs(self.variables.clone());
        command
    }

    /// Returns when the process is ready or has ended.
    fn launch(&mut self) {
        let log = File::create(self.folder.path().join("log")).unwrap();
        self.process = Some(self.command().stderr(log).spawn().unwrap());
        wait_until("the server is ready", || {
            self.process.as_mut().unwrap().try_wait().unwrap().is_some() || self.log().contains(" ready\n")
        });
    }

    /// What a server that must not start says.
    pub fn refusal_to_start(mut self) -> String {
        self.launch();
        assert!(self.process.as_mut().unwrap().try_wait().unwrap().is_some_and(|status| !status.success()));
        self.log()
    }

    pub fn start(&mut self) {
        self.launch();
        let log = self.log();
        assert!(log.contains(" ready\n"), "{log}");
        self.client.url =
            log.split("listening on ").nth(1).and_then(|rest| rest.split_whitespace().next()).unwrap().into();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn id(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert!(self.process.take().unwrap().wait().unwrap().success(), "{}", self.log());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    /// The files of a model's family whose names end in `ending`, oldest first.
    pub fn files(&self, model: &str, ending: &str) -> Vec<PathBuf> {
        let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let is_family = |path: &PathBuf| path.file_stem().unwrap() == model;
        let files = list(self.data_dir().join("models")).filter(is_family).flat_map(list);
        let mut files: Vec<_> = files.filter(|path| path.to_str().unwrap().ends_with(ending)).collect();
        files.sort();
        files
    }

    /// The most memory that the process has held, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let was_running = self.process.is_some();
        self.kill();
        if was_running && std::thread::panicking() {
            eprintln!("the log of {}:\n{}", self.client.url, self.log());
        } else if was_running {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
