//! `learnd demo`: a server, and a client that feeds it a generated, drifting world.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::serve;

const STEP: Duration = Duration::from_millis(100);
/// Tastes turn around every 20 seconds.
const STEPS_PER_TASTE: u64 = 200;
/// Clicks arrive a second after their impressions.
const LABEL_DELAY_STEPS: usize = 10;

/// Run a server, and feed it a generated, drifting stream
///
/// Without --data-dir nothing is kept.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    serve: serve::Args,
}

pub async fn run(Args { serve: mut args }: Args) -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    args.data_dir.get_or_insert_with(|| scratch.path().to_owned());
    let config = args.config()?;
    let key = config.api_key.clone();
    serve::serve(config, |url| {
        println!("The demo is running. Open {url}/ to watch it, or try:\n");
        println!("  curl {url}/predict -d '{{\"text\": \"claim your free prize\"}}'\n  curl {url}/models/clicks\n");
        std::thread::spawn(move || {
            let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
            if let Err(error) = (Client { agent, url, key }).feed() {
                tracing::info!(%error, "the demo's stream has ended");
            }
        });
    })
    .await
}

struct Client {
    agent: ureq::Agent,
    url: String,
    key: String,
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// An impression, and whether it is clicked. One effect needs a cross, which the challenger has.
fn impression(rng: &mut Rng, taste: f64) -> (Value, bool) {
    let (device, topic) =
        (pick(rng, &["phone", "tablet", "desktop"]), pick(rng, &["travel", "shoes", "games", "loans"]));
    let (age, country) = (rng.u32(18..70), pick(rng, &["FR", "NO", "JP", "BR", "KE"]));
    let liked = if matches!(topic, "travel" | "games") { 1.6 } else { -1.6 };
    let suits = if (device == "phone") == matches!(topic, "games" | "shoes") { 0.9 } else { -0.9 };
    let score = taste * liked + suits + (40.0 - f64::from(age)) / 30.0 - 1.0;
    let features = json!({"user": {"age": age, "country": country, "device": device}, "ad": {"topic": topic}});
    (features, rng.f64() < 1.0 / (1.0 + (-score).exp()))
}

fn message(rng: &mut Rng) -> Value {
    let kinds: [(&str, &[&str]); 3] = [
        ("spam", &["free", "prize", "winner", "claim", "offer", "cash"]),
        ("work", &["meeting", "report", "deadline", "agenda", "review", "budget"]),
        ("home", &["dinner", "weekend", "garden", "birthday", "recipe", "school"]),
    ];
    let (label, own) = kinds[rng.usize(..3)];
    let word = |_| match rng.u8(..10) {
        0..3 => pick(rng, own),
        3 => {
            let other = kinds[rng.usize(..3)].1;
            pick(rng, other)
        }
        _ => pick(rng, &["the", "your", "today", "please", "about", "for", "now", "see"]),
    };
    json!({"text": (0..7).map(word).collect::<Vec<_>>().join(" "), "label": label})
}

fn demand(rng: &mut Rng, hour: u64) -> Value {
    let temperature = 12.0 + 10.0 * (hour as f64 / 900.0).sin() + 6.0 * rng.f64();
    let rush = if matches!(hour % 24, 8 | 17 | 18) { 120.0 } else { 0.0 };
    json!({"hour": hour % 24, "temperature": temperature, "label": (40.0 + 6.0 * temperature + rush + 30.0 * rng.f64()).round()})
}

fn lines(examples: impl Iterator<Item = Value>) -> String {
    examples.map(|example| format!("{example}\n")).collect()
}

impl Client {
    fn send(&self, method: &str, path: &str, body: String) -> anyhow::Result<()> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        self.agent
            .run(request.header("authorization", format!("Bearer {}", self.key)).body(body)?)?
            .body_mut()
            .read_to_vec()?;
        Ok(())
    }

    fn feed(&self) -> anyhow::Result<()> {
        let specs = [
            ("clicks", json!({"task": "binary", "pending": {"ttl_seconds": 2, "default_label": 0}})),
            (
                "clicks-crossed",
                json!({"task": "binary", "shadow_of": "clicks", "features": {"cross": [["user.device", "ad"]]}}),
            ),
            ("demand", json!({"task": "regression"})),
        ];
        specs
            .into_iter()
            .try_for_each(|(name, spec)| self.send("PUT", &format!("/models/{name}"), spec.to_string()))?;
        let (mut rng, mut clicks, run) = (Rng::with_seed(1), std::collections::VecDeque::new(), fastrand::u16(..));
        for step in 0.. {
            let taste = if (step / STEPS_PER_TASTE).is_multiple_of(2) { 1.0 } else { -1.0 };
            let shown: Vec<_> =
                (0..50).map(|place| (format!("{run}-{step}-{place}"), impression(&mut rng, taste))).collect();
            let impressions = shown.iter().map(|(id, (features, _))| json!({"id": id, "features": features}));
            self.send("POST", "/models/clicks/predict/stream?remember=true", lines(impressions))?;
            clicks.push_back(lines(
                shown.iter().filter(|(_, (_, is_clicked))| *is_clicked).map(|(id, _)| json!({"id": id, "label": 1})),
            ));
            if clicks.len() > LABEL_DELAY_STEPS {
                self.send("POST", "/models/clicks/label/stream", clicks.pop_front().unwrap_or_default())?;
            }
            self.send("POST", "/learn/stream", lines((0..5).map(|_| message(&mut rng))))?;
            self.send(
                "POST",
                "/models/demand/learn/stream",
                lines((0..10).map(|hour| demand(&mut rng, 10 * step + hour))),
            )?;
            if step % 100 == 50 {
                // Two mistakes, for the dashboard to show: a bad label, and a misspelt field.
                self.send(
                    "POST",
                    "/models/demand/learn",
                    json!({"hour": 9, "temperature": 14, "label": "unknown"}).to_string(),
                )?;
                self.send("POST", "/models/demand/predict", json!({"hour": 9, "temp": 14}).to_string())?;
                self.send("POST", "/models/clicks/snapshots", String::new())?;
            }
            std::thread::sleep(STEP);
        }
        Ok(())
    }
}
