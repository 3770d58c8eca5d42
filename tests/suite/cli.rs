//! The commands that work on files.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Server, examples, learnd, lines, number};

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// Success, standard output and standard error. The file `stdin` is piped in if there is one.
    fn try_run(&self, arguments: &str) -> (bool, String, String) {
        let stdin = fs::File::open(self.0.path().join("stdin")).map_or(Stdio::null(), Stdio::from);
        let output = learnd().args(arguments.split(' ')).current_dir(&self.0).stdin(stdin).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        let (succeeded, stdout, stderr) = self.try_run(arguments);
        assert!(succeeded && stderr.is_empty(), "{arguments}: {stderr}");
        stdout
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(arguments)).unwrap()
    }
}

#[test]
fn train_and_the_server_make_the_same_model_and_give_the_same_answers() {
    let (server, stream, test) = (Server::new(), examples("multiclass", 2000, 1), examples("multiclass", 50, 2));
    let folder = Folder::with(&[
        ("a.ndjson", &lines(&stream[..500])),
        ("b.json", &format!("{:#}", json!(stream[500..]))),
        ("stdin", &lines(&test)),
    ]);
    folder.run("train a.ndjson -o half");
    folder.run("train b.json --resume half -o whole");
    server.teach("default", &stream);
    assert!(folder.read("whole") == server.model_file("default"));
    server.send("PUT", "/models/imported/import", folder.read("whole")).expect(201);
    assert_eq!(folder.run("predict whole -"), server.predictions("imported", &test));
    assert_eq!(folder.json("eval whole - --json")["accuracy"], 1.0);
    assert_eq!(folder.json("inspect whole --json")["quality"], server.get("/models/default")["quality"]);
    assert_eq!(
        folder.run("inspect whole --weights").lines().count() as f64,
        1.0 + number(&folder.json("inspect whole --json")["nonzero_weights"])
    );
}

#[test]
fn compression_and_encoding_change_nothing() {
    let table = "city,price,label\nZürich,1.5,yes\nOslo,2,no\n";
    let folder = Folder::with(&[("plain.csv", table)]);
    folder.write("wide.CSV", format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.write("packed.csv.zst", zstd::encode_all(table.as_bytes(), 1).unwrap());
    for file in ["plain.csv", "wide.CSV", "packed.csv.zst"] {
        folder.run(&format!("train {file} --task binary -o {file}.learnd"));
        assert!(folder.read(&format!("{file}.learnd")) == folder.read("plain.csv.learnd"));
    }
}

#[test]
fn eval_prints_figures_that_can_be_checked_by_hand() {
    let (taught, tested) = ("w,label\na,x\nb,y\n", "w,label\na,x\na,x\na,y\nb,y\n");
    let folder = Folder::with(&[
        ("train.csv", taught),
        ("test.csv", tested),
        ("flat.csv", "w,label\na,2\n"),
        ("spread.csv", "w,label\na,1\na,5\n"),
    ]);
    folder.run("train train.csv --passes 5 -o classes");
    let report = folder.run("eval classes test.csv").split_whitespace().collect::<Vec<_>>().join(" ");
    for figures in ["accuracy 0.7500 auc 0.7500", "x 0.6667 1.0000 0.8000 2 y 1.0000 0.5000 0.6667 2", "x 2 0 y 1 1"] {
        assert!(report.contains(figures), "{report}");
    }
    folder.run("train flat.csv --task regression -o numbers");
    assert_eq!(folder.run("eval numbers spread.csv"), "examples 2\nrmse 2.2361\nmae 2.0000\nr2 -0.2500\n");
}

#[test]
fn passes_holdouts_and_several_specs() {
    let weak = r#"{"task": "binary", "features": {"ignore": ["x"]}}"#;
    let folder = Folder::with(&[
        ("a.ndjson", &lines(&examples("binary", 1000, 1))),
        ("weak.json", weak),
        ("good.toml", "task = 'binary'"),
    ]);
    folder.run("train a.ndjson --task binary -o once");
    folder.run("train a.ndjson --task binary --passes 3 -o thrice");
    let [once, thrice] = ["once", "thrice"].map(|model| folder.json(&format!("inspect {model} --json")));
    assert_eq!((&thrice["examples"], &thrice["quality"]), (&json!(3000), &once["quality"]));

    let report = folder.run("train a.ndjson --spec weak.json --spec good.toml --holdout 0.2 --early-stop -o best");
    assert!(
        report.contains("1. good.toml") && report.contains("2. weak.json") && !report.contains("pass 20"),
        "{report}"
    );
    assert_eq!(folder.json("inspect best --json")["spec"]["features"]["ignore"], json!([]));
}

#[test]
fn a_sorted_file_is_warned_of_and_a_seeded_shuffle_mends_it() {
    let mut stream = examples("binary", 40_000, 1);
    stream.sort_by_key(|example| example["label"].to_string());
    let folder = Folder::with(&[("sorted.ndjson", &lines(&stream))]);
    assert!(folder.try_run("train sorted.ndjson --task binary -o sorted").2.contains("--shuffle"));
    for (model, seed) in [("one", 1), ("again", 1), ("other", 2)] {
        folder.run(&format!("train sorted.ndjson --task binary --shuffle --seed {seed} -o {model}"));
    }
    assert!(folder.read("one") == folder.read("again") && folder.read("one") != folder.read("other"));
    assert_eq!(folder.json("inspect one --json")["examples"], 40_000);
    let [sorted, shuffled] =
        ["sorted", "one"].map(|model| number(&folder.json(&format!("eval {model} sorted.ndjson --json"))["accuracy"]));
    assert!(sorted < 0.8 && shuffled > 0.9, "{sorted} {shuffled}");
}

#[test]
fn mistakes_are_explained() {
    let folder =
        Folder::with(&[("t.csv", "age,price,y\n1,$5,a\n2,$6\n"), ("v.libsvm", "1 |a x y\n"), ("empty.ndjson", "")]);
    for (arguments, words) in [
        ("train t.csv -o m", "age, price, y"),
        ("train t.csv --label y -o m", "t.csv: line 3"),
        ("train t.csv --label y -o m", "\"$5\""),
        ("train t.csv --label y --ignore agee -o m", "agee"),
        ("eval m t.csv --label age", "not classes of the model"),
        ("train v.libsvm -o m", "--format vw"),
        ("train t.csv --label y -o t.csv", "overwritten"),
        ("train empty.ndjson -o m", "no example"),
        ("train absent.csv -o m", "absent.csv"),
        ("inspect t.csv", "not a learnd file"),
    ] {
        let (succeeded, _, stderr) = folder.try_run(arguments);
        assert!(!succeeded && stderr.contains(words), "{arguments}: {stderr}");
    }
    assert!(folder.run("completions bash").contains("--early-stop"));
}

/// Passes connections on to the server, and cuts each of the first three after a megabyte more.
fn breaking_proxy(server: &Server) -> String {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.url.replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (count, client) in (1..).zip(listener.incoming().flatten()) {
            let Ok(mut upstream) = TcpStream::connect(&target) else { return };
            let (mut answers, mut back) = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut answers, &mut back).and_then(|_| back.flush()));
            _ = std::io::copy(&mut (&client).take(if count <= 3 { count << 20 } else { u64::MAX }), &mut upstream);
            [client, upstream].iter().for_each(|socket| _ = socket.shutdown(std::net::Shutdown::Both));
        }
    });
    url
}

#[test]
fn send_finishes_after_broken_connections_and_learns_nothing_twice() {
    let (server, stream) = (Server::new(), examples("binary", 30_000, 1));
    let folder = Folder::with(&[("a.ndjson", &lines(&stream)), ("stdin", &lines(&stream))]);
    folder.run("train a.ndjson --task binary -o expected");
    for (model, file) in [("file", "a.ndjson"), ("pipe", "-")] {
        server.create(model, json!({"task": "binary"}));
        let (succeeded, _, stderr) =
            folder.try_run(&format!("send {file} --model {model} --url {}", breaking_proxy(&server)));
        assert!(succeeded && stderr.matches("sending again").count() == 3, "{stderr}");
        assert!(server.model_file(model) == folder.read("expected"));
    }
    assert!(folder.run(&format!("send a.ndjson --model file --url {}", server.url)).contains("skipped 30000"));
}
