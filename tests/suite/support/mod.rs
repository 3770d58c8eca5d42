//! What the tests share: a server process, a client, and generated examples.

mod nats;
mod server;
pub mod simulated_disk;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use fastrand::Rng;
pub use nats::Nats;
use serde_json::{Value, json};
pub use server::{Client, Log, Server, learnd};

pub fn lines(examples: &[Value]) -> String {
    examples.iter().map(|example| format!("{example}\n")).collect()
}

pub fn gauss(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Examples with every kind of value, and labels that depend on them.
pub fn examples(task: &str, count: usize, seed: u64) -> Vec<Value> {
    let mut rng = Rng::with_seed(seed);
    let example = |_| {
        let (x, kind) = (gauss(&mut rng), rng.usize(..3));
        let name = ["red", "green", "blue"][kind];
        let label = match task {
            "binary" => json!(u8::from(x + kind as f64 - 1.0 + 0.3 * gauss(&mut rng) > 0.0)),
            "multiclass" => json!(name),
            "multilabel" => json!([Some(name), (x > 0.0).then_some("big")].into_iter().flatten().collect::<Vec<_>>()),
            _ => json!(x + kind as f64 + 0.1 * gauss(&mut rng)),
        };
        let features = json!({
            "x": x,
            "user": {"kind": name, "visits": rng.u8(..4)},
            "title": format!("Some {name} thing number w{}", rng.u8(..20)),
            "tags": [format!("t{}", rng.u8(..5)), "common"],
            "new": rng.bool(),
        });
        json!({"features": features, "label": label})
    };
    (0..count).map(example).collect()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A chunked request that a test sends, and reads the answer to, piece by piece.
pub struct Upload {
    pub socket: TcpStream,
    received: String,
}

impl Upload {
    pub fn start(server: &Client, path: &str, headers: &str) -> Self {
        Self::raw(
            server,
            &format!(
                "POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n{headers}\r\n"
            ),
        )
    }

    pub fn raw(server: &Client, start: &str) -> Self {
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.write_all(start.as_bytes()).unwrap();
        Self { socket, received: String::new() }
    }

    pub fn try_send(&mut self, text: &str) -> std::io::Result<()> {
        self.socket.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())
    }

    pub fn send(&mut self, text: &str) {
        self.try_send(text).unwrap();
    }

    /// Reads until the answer so far holds `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        while !self.received.contains(text) {
            let mut buffer = [0; 4096];
            let count = self.socket.read(&mut buffer).unwrap();
            assert!(count > 0, "the answer ended without {text}: {}", self.received);
            self.received.push_str(&String::from_utf8_lossy(&buffer[..count]));
        }
    }

    /// All that the server sends until it closes the connection.
    pub fn rest(mut self) -> String {
        self.socket.read_to_string(&mut self.received).unwrap();
        self.received
    }

    pub fn finish(mut self) -> String {
        self.send("");
        self.rest()
    }
}
