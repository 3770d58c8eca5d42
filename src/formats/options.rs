//! What a user can say about an input.

use clap::ValueEnum;

/// The formats of a stream or a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    /// One JSON example on each line
    #[default]
    #[value(alias = "jsonl")]
    Ndjson,
    /// A JSON array of examples, or NDJSON
    Json,
    /// A table with a header, split by commas, semicolons, tabs or bars
    Csv,
    /// A table with a header, split by tabs
    #[value(alias = "tab")]
    Tsv,
    /// Vowpal Wabbit's text format
    Vw,
    /// LIBSVM or SVMlight
    #[value(alias = "svm", alias = "svmlight")]
    Libsvm,
}

/// Which fields of a flat record are not features.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// The label's field; `label` if not given.
    pub label: Option<String>,
    /// The weight's field.
    pub weight: Option<String>,
    /// The id's field.
    pub id: Option<String>,
}

impl Roles {
    /// The name of the label's field.
    pub fn label_name(&self) -> &str {
        self.label.as_deref().unwrap_or("label")
    }

    /// Naming any role makes every record flat, even one with a field called `features`.
    pub(super) fn any_named(&self) -> bool {
        self.label.is_some() || self.weight.is_some() || self.id.is_some()
    }
}

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

/// The order of a date that starts with neither its year nor its month's name.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DateOrder {
    /// 31/12/2027
    Dmy,
    /// 12/31/2027
    Mdy,
}

/// A table's dialect, as far as the user gives it. The rest is settled from the first rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableOptions {
    /// What separates cells.
    pub delimiter: Option<u8>,
    /// The decimal mark.
    pub decimal: Option<DecimalMark>,
    /// The order of dates.
    pub date_order: Option<DateOrder>,
}

/// Reads a delimiter: one ASCII character, or its name.
pub fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"comma" => Ok(b','),
        b"semicolon" => Ok(b';'),
        &[byte] if byte != b'"' && (byte.is_ascii_punctuation() || b" \t".contains(&byte)) => Ok(byte),
        _ => Err("use one punctuation mark, or comma, semicolon or tab".into()),
    }
}

/// Bounds on one example.
#[derive(Clone, Copy, Debug)]
pub struct InputLimits {
    /// The longest line.
    pub line_bytes: usize,
    /// The deepest nesting of objects and arrays.
    pub nesting: usize,
}

impl Default for InputLimits {
    fn default() -> Self {
        Self { line_bytes: 8 << 20, nesting: 64 }
    }
}
