//! Says so when input that failed to parse looks like another format.

use super::Format;
use crate::record::Fault;

/// What the start of an input looks like, unless that is the format it was read as.
fn resemblance(record: &[u8], read_as: Format) -> Option<&'static str> {
    let count = |byte: u8| memchr::memchr_iter(byte, &record[..record.len().min(4096)]).count();
    let second_word = record.split(u8::is_ascii_whitespace).nth(1).unwrap_or_default();
    let (format, hint) = match record.trim_ascii_start() {
        [0x1f, 0x8b, ..] => return Some("gzip; name the file .gz, or send Content-Encoding: gzip"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => return Some("zstd; name the file .zst, or send Content-Encoding: zstd"),
        [b'P', b'K', 3, 4, ..] => return Some("a zip archive or a workbook; save the table as CSV"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Some("UTF-16; save it as UTF-8"),
        [b'[', ..] if read_as != Format::Json => (Format::Json, "a JSON array; use --format json or ?format=json"),
        [b'{' | b'[', ..] => (Format::Ndjson, "JSON; use --format ndjson or ?format=ndjson"),
        _ if count(b'|') > 0 && count(b' ') > 0 => (Format::Vw, "VW text; use --format vw or ?format=vw"),
        _ if second_word.contains(&b':')
            && !second_word.iter().any(|byte| b",;".contains(byte))
            && (second_word[0].is_ascii_digit() || second_word.starts_with(b"qid:")) =>
        {
            (Format::Libsvm, "LIBSVM; use --format libsvm or ?format=libsvm")
        }
        _ if count(b',') + count(b';') + count(b'\t') > 0 => (Format::Csv, "a table; use --format csv or ?format=csv"),
        _ => return None,
    };
    let is_same = matches!((format, read_as), (Format::Ndjson, Format::Json) | (Format::Csv, Format::Tsv));
    (format != read_as && !is_same).then_some(hint)
}

#[cold]
pub(super) fn with_hint(mut fault: Fault, read_as: Format, record: &[u8]) -> Fault {
    if let Some(hint) = resemblance(record, read_as) {
        fault.detail = format!("{} (this looks like {hint})", fault.detail);
    }
    fault
}
