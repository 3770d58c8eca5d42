//! `learnd send`: uploads files under idempotency keys, and resends until each is whole.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;
use serde::Deserialize;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::offline::{InputArgs, Reading, printable};
use crate::record::hash;

/// Teach a running server from files, without learning anything twice
///
/// After a broken connection the file is sent again, and the server skips what it has learned.
/// It does the same if this command is run again on an unchanged file within a day.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  learnd send history.csv.gz --label clicked --model clicks\n\nThe API key is read from LEARND_API_KEY."
)]
pub struct Args {
    /// The files to send; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The server
    #[arg(long, env = "LEARND_URL", default_value = "http://127.0.0.1:8080")]
    url: String,
    /// The model to teach
    #[arg(long, value_name = "NAME", default_value = "default")]
    model: String,
    /// Learn the files even if they have been sent before
    #[arg(long)]
    again: bool,
    /// How long to keep trying after a connection breaks
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    retry_seconds: u64,
    /// Trust this PEM certificate, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    ca_certificate: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

/// A summary, a problem, or both.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    learned: u64,
    rejected: u64,
    skipped: u64,
    errors: Vec<LineError>,
    code: String,
    detail: String,
}

#[derive(Deserialize)]
struct LineError {
    line: u64,
    detail: String,
}

/// An input that can be read again from its start. A pipe is kept in a temporary file for that.
struct Source {
    input: Box<dyn Read + Send>,
    copy: Option<File>,
    /// An error of the input's own, which resending cannot mend.
    failure: Option<String>,
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut read = || match self.copy.as_mut().map(|copy| copy.read(buffer)).transpose()? {
            Some(count @ 1..) => Ok(count),
            _ => {
                let count = self.input.read(buffer)?;
                self.copy.as_mut().map(|copy| copy.write_all(&buffer[..count])).transpose().map(|_| count)
            }
        };
        read().inspect_err(|error: &io::Error| self.failure = Some(error.to_string()))
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    anyhow::ensure!(args.url.contains("://"), "--url must start with http:// or https://");
    let mut reading = Reading::new(args.input.clone(), &args.files)?;
    let mut tls = TlsConfig::builder();
    if let Some(path) = &args.ca_certificate {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        tls = tls.root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(&pem)?]));
    }
    let config =
        ureq::Agent::config_builder().http_status_as_error(false).timeout_connect(Some(Duration::from_secs(10)));
    let agent = config.max_redirects(0).tls_config(tls.build()).build().into();
    for (position, path) in args.files.iter().enumerate() {
        let repeats = args.files[..position].iter().filter(|earlier| *earlier == path).count();
        let answer = send(args, &agent, &reading, path, repeats).with_context(|| path.display().to_string())?;
        answer.errors.iter().for_each(|error| reading.rejected.add(path, error.line, &error.detail));
        reading.rejected.count += answer.rejected.saturating_sub(answer.errors.len() as u64);
        let Answer { learned, rejected, skipped, .. } = answer;
        let note = if skipped > 0 && learned == 0 { " (learned before; --again learns them again)" } else { "" };
        reading
            .progress
            .print(&format!("{}: learned {learned}, rejected {rejected}, skipped {skipped}{note}", path.display()));
    }
    reading.progress.finish();
    reading.rejected.verdict()
}

fn stream_url(args: &Args, path: &Path) -> String {
    fn name(choice: Option<impl ValueEnum>) -> Option<String> {
        Some(choice?.to_possible_value()?.get_name().to_owned())
    }
    let decoder = args.input.decoder(path);
    let parameters = [
        ("format", name(Some(decoder.format))),
        ("label", decoder.roles.label),
        ("weight", decoder.roles.weight),
        ("id", decoder.roles.id),
        ("delimiter", decoder.table.delimiter.map(|byte| char::from(byte).into())),
        ("decimal", name(decoder.table.decimal)),
        ("date_order", name(decoder.table.date_order)),
    ];
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    let model: String = form_urlencoded::byte_serialize(args.model.as_bytes()).collect();
    format!("{}/models/{model}/learn/stream?{query}", args.url.trim_end_matches('/'))
}

fn send(args: &Args, agent: &ureq::Agent, reading: &Reading, path: &Path, repeats: usize) -> anyhow::Result<Answer> {
    let url = stream_url(args, path);
    let file = path.metadata().ok().filter(|metadata| metadata.is_file() && path != Path::new("-"));
    let key = match &file {
        Some(file) if !args.again => {
            hash::wide(&format!("{:?} {} {:?} {repeats}", path.canonicalize()?, file.len(), file.modified()?))
        }
        _ => [fastrand::u64(..), fastrand::u64(..)],
    };
    let post = |body: &mut dyn Read| {
        let mut request = agent.post(&url).header("idempotency-key", format!("send-{:016x}{:016x}", key[0], key[1]));
        if let Ok(api_key) = std::env::var("LEARND_API_KEY") {
            request = request.header("authorization", format!("Bearer {}", api_key.trim()));
        }
        let mut response = request.send(ureq::SendBody::from_reader(body))?;
        let answer = serde_json::from_slice::<Answer>(&response.body_mut().read_to_vec()?).ok();
        Ok::<_, ureq::Error>((response.status().as_u16(), answer))
    };
    let copy = file.is_none().then(tempfile::tempfile).transpose()?;
    let mut source = Source { input: reading.open(path)?, copy, failure: None };
    // An empty stream finds a wrong URL, model or key before a large file is on its way.
    let mut result = post(&mut io::empty())
        .map_err(|error| anyhow!("cannot reach {} ({error}); is learnd serving there?", args.url))
        .map(Ok)?;
    if matches!(result, Ok((200, Some(_)))) {
        result = post(&mut source);
    }
    let (mut deadline, mut pause) =
        (Instant::now() + Duration::from_secs(args.retry_seconds), Duration::from_millis(200));
    loop {
        let cause = match result {
            _ if source.failure.is_some() => bail!("cannot read it: {}", source.failure.unwrap_or_default()),
            Ok((200, Some(answer))) => return Ok(answer),
            Ok((422, Some(answer))) if answer.code == "invalid_example" => return Ok(answer),
            Ok((status @ (408 | 429 | 502..=504 | 507), answer)) => {
                answer.map_or(format!("status {status}"), |answer| answer.detail)
            }
            Ok((_, Some(answer))) if answer.code == "invalid_body" => answer.detail,
            Ok((_, Some(answer))) if answer.code == "idempotency_conflict" => {
                bail!("it was sent before with other options; use --again to learn it anew")
            }
            Ok((status, answer)) => {
                bail!("the server answered {status}: {}", printable(&answer.unwrap_or_default().detail))
            }
            Err(error) => error.to_string(),
        };
        if Instant::now() + pause > deadline {
            bail!("gave up after {} seconds: {}", args.retry_seconds, printable(&cause));
        }
        reading.progress.note(&format!("{}: {}; sending again", path.display(), printable(&cause)));
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_secs(3));
        match &mut source.copy {
            Some(copy) => copy.rewind()?,
            None => source.input = reading.open(path)?,
        }
        let started = Instant::now();
        result = post(&mut source);
        // Only time without a connection counts.
        deadline += started.elapsed().saturating_sub(Duration::from_secs(10));
    }
}
