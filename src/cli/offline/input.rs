//! Opens files and pipes, and decodes them through the same pipeline as the server.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures_util::StreamExt;

use super::{Progress, printable};
use crate::cli::Config;
use crate::formats::{
    Compression, DateOrder, DecimalMark, Decoded, Decoder, Format, Roles, TableOptions, parse_delimiter,
};
use crate::learners::Task;
use crate::record::Rejection;
use crate::service::{Limits, Pipeline, read_in_background};

const LISTED_REJECTIONS: u64 = 1000;

/// How to read files.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The format [default: by the file's extension, or ndjson]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The field or column that holds the label [default: label]
    #[arg(long, value_name = "FIELD")]
    label: Option<String>,
    /// The field or column that holds each example's weight
    #[arg(long, value_name = "FIELD")]
    pub weight: Option<String>,
    /// The field or column that holds each example's id
    #[arg(long, value_name = "FIELD")]
    id: Option<String>,
    /// What separates a table's cells [default: from its first rows]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// A table's decimal mark [default: from its first rows]
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// The order of a table's dates [default: from its first rows]
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

impl InputArgs {
    /// The decoder for a file, with default limits.
    pub fn decoder(&self, path: &Path) -> Decoder {
        let plain =
            if Compression::named(extension(path)).is_some() { path.with_extension("") } else { path.to_owned() };
        let by_name = Format::from_str(extension(&plain), true).ok();
        Decoder {
            format: self.format.or(by_name).or(self.delimiter.map(|_| Format::Csv)).unwrap_or(Format::Json),
            roles: Roles { label: self.label.clone(), weight: self.weight.clone(), id: self.id.clone() },
            table: TableOptions { delimiter: self.delimiter, decimal: self.decimal, date_order: self.date_order },
            ..Decoder::default()
        }
    }
}

/// One command's way of reading its files.
pub struct Reading {
    pub args: InputArgs,
    pub limits: Limits,
    pub progress: Progress,
    pub rejected: RejectedLines,
}

impl Reading {
    /// The limits are the server's defaults, which `LEARND_LIMITS_*` variables override.
    pub fn new(args: InputArgs, paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut total = Some(0);
        for path in paths.iter().filter(|path| *path != Path::new("-")) {
            let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(!metadata.is_dir(), "{} is a directory; name the files in it", path.display());
            total = total.zip(metadata.is_file().then_some(metadata.len())).map(|(total, size)| total + size);
        }
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let limits = Config::load(None, variables.filter(|(name, _)| name.starts_with("LEARND_LIMITS_")))?.limits;
        let progress = Progress::new(total.filter(|&total| total > 0));
        Ok(Self { args, limits, rejected: RejectedLines { count: 0, progress: progress.clone() }, progress })
    }

    /// A file's text as UTF-8. `-` is standard input.
    pub fn open(&self, path: &Path) -> anyhow::Result<Box<dyn Read + Send>> {
        let open = || {
            let file: Box<dyn Read + Send> =
                if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
            match Compression::named(extension(path)) {
                Some(compression) => {
                    compression.decompress(self.progress.count_bytes(file), self.limits.expansion_ratio)
                }
                None => Ok(Box::new(self.progress.count_bytes(file)) as _),
            }
        };
        let bytes = open().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes)))
    }

    /// Decodes `paths` on all cores, runs `work` there too, and hands the results to `each` in
    /// order. `each` returns the lines that were rejected.
    pub async fn read<T: Send + 'static>(
        &mut self,
        paths: &[PathBuf],
        (task, outputs): (Task, usize),
        adjust: impl Fn(&mut Decoder),
        work: impl Fn(Decoded) -> T + Clone + Send + Sync + 'static,
        mut each: impl FnMut(T) -> anyhow::Result<Vec<Rejection>>,
    ) -> anyhow::Result<()> {
        let pipeline = Pipeline::default();
        for path in paths {
            let mut decoder = Decoder {
                limits: self.limits.input(),
                is_multilabel: task == Task::Multilabel,
                ..self.args.decoder(path)
            };
            adjust(&mut decoder);
            let (input, max_rows) = (self.open(path)?, move || Pipeline::max_rows(outputs));
            let (work, progress, has_warned) = (work.clone(), self.progress.clone(), Once::new());
            let work = move |decoded: Decoded| {
                has_warned.call_once(|| {
                    decoded.warnings.iter().for_each(|warning| progress.note(&format!("warning: {warning}")))
                });
                work(decoded)
            };
            let mut chunks = std::pin::pin!(pipeline.decode(decoder, read_in_background(|| Ok(input)), max_rows, work));
            while let Some(chunk) = chunks.next().await {
                let (result, _share) = chunk.map_err(|error| anyhow!("{}: {error}", path.display()))?;
                let mut rejected = each(result)?;
                rejected.sort_by_key(|rejection| rejection.line);
                rejected.iter().for_each(|rejection| self.rejected.add(path, rejection.line, &rejection.fault.detail));
            }
        }
        Ok(())
    }
}

/// Lists rejected lines on standard error, and makes the command fail for them.
pub struct RejectedLines {
    pub count: u64,
    progress: Progress,
}

impl RejectedLines {
    pub fn add(&mut self, path: &Path, line: u64, detail: &str) {
        self.count += 1;
        if self.count <= LISTED_REJECTIONS {
            self.progress.note(&printable(&format!("{}: line {line}: {detail}", path.display())));
        }
    }

    pub fn verdict(&self) -> anyhow::Result<()> {
        match self.count {
            0 => Ok(()),
            1 => bail!("1 line was rejected"),
            count => bail!("{count} lines were rejected"),
        }
    }
}
