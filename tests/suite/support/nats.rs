//! Real NATS servers on loopback, and just enough of their protocol to look inside.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::wait_until;

/// A port that stays free across a restart, since it is below those that the system hands out.
fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate = || (20_000 + (std::process::id() * 211 + NEXT.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16;
    std::iter::repeat_with(candidate).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub struct Nats {
    pub folder: TempDir,
    ports: Vec<u16>,
    processes: Vec<Option<Child>>,
}

impl Nats {
    /// `settings` is added to each server's configuration.
    pub fn new(servers: usize, settings: &str) -> Self {
        Self::with_room(servers, settings, "1GB")
    }

    pub fn with_room(servers: usize, settings: &str, room: &str) -> Self {
        let [ports, routes]: [Vec<_>; 2] = [(); 2].map(|()| (0..servers).map(|_| free_port()).collect());
        let folder = TempDir::new().unwrap();
        for (at, port) in ports.iter().enumerate() {
            let (store, peers) =
                (folder.path().join(at.to_string()), routes.iter().map(|port| format!("nats://127.0.0.1:{port}")));
            let cluster = format!(
                "cluster {{ name: c, listen: 127.0.0.1:{}, routes: {:?} }}",
                routes[at],
                peers.collect::<Vec<_>>()
            );
            let cluster = if servers > 1 { &cluster } else { "" };
            let config = format!(
                "server_name: n{at}\nlisten: 127.0.0.1:{port}\njetstream {{ store_dir: {store:?}, max_file_store: {room} }}\n{cluster}\n{settings}\n"
            );
            fs::write(folder.path().join(format!("{at}.conf")), config).unwrap();
        }
        let mut nats = Self { folder, ports, processes: (0..servers).map(|_| None).collect() };
        (0..servers).for_each(|at| nats.start(at));
        nats
    }

    pub fn url(&self) -> String {
        self.ports.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    pub fn start(&mut self, at: usize) {
        let (log, mut command) = (self.folder.path().join(format!("{at}.log")), Command::new("nats-server"));
        // Debian puts it where only root looks.
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command.arg("-c").arg(self.folder.path().join(format!("{at}.conf"))).stderr(File::create(&log).unwrap());
        self.processes[at] = Some(command.spawn().expect("nats-server is installed, as scripts/test does"));
        wait_until("NATS is ready", || fs::read_to_string(&log).unwrap().contains("Server is ready"));
    }

    pub fn kill(&mut self, at: usize) {
        if let Some(mut process) = self.processes[at].take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// The answer of JetStream's API, from the first server that is running.
    pub fn ask(&self, subject: &str, body: &str) -> Value {
        let port = self.ports[self.processes.iter().position(Option::is_some).unwrap()];
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
        let (inbox, length) = (fastrand::u64(..), body.len());
        write!(
            socket,
            "CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\nPUB $JS.API.{subject} {inbox} {length}\r\n{body}\r\n"
        )
        .unwrap();
        let answer = BufReader::new(socket).lines().map_while(Result::ok).find(|line| line.starts_with('{'));
        answer.map_or(Value::Null, |line| serde_json::from_str(&line).unwrap())
    }

    pub fn streams(&self) -> Vec<String> {
        let mut names = None;
        wait_until("JetStream lists its streams", || {
            names = serde_json::from_value(self.ask("STREAM.NAMES", "")["streams"].take()).ok();
            names.is_some()
        });
        names.unwrap()
    }

    /// The name of the stream that is the log of a model's family.
    pub fn log_of(&self, model: &str) -> String {
        self.streams().into_iter().find(|name| name.starts_with(&format!("learnd-{model}-"))).unwrap()
    }

    pub fn info(&self, stream: &str) -> Value {
        self.ask(&format!("STREAM.INFO.{stream}"), "")
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        (0..self.ports.len()).for_each(|at| self.kill(at));
    }
}
