//! What the text formats share: checked text, numbers, and labels and ids as JSON.

use std::fmt::Write;

use crate::record::{BatchBuilder, Fault, FaultCode, FieldId, Number, excerpt, spells_number};

/// Full names repeat their namespaces, so without these bounds a small input could be huge.
const MAX_NAME_BYTES: usize = 1 << 10;
const MAX_NAME_BYTES_PER_CHUNK: usize = 32 << 20;

#[inline]
pub(super) fn utf8(record: &[u8]) -> Result<&str, Fault> {
    simdutf8::basic::from_utf8(record).map_err(|_| {
        let before = record.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let (column, start) = (before.chars().count() + 1, before.floor_char_boundary(before.len().saturating_sub(30)));
        let detail = format!(
            "invalid UTF-8 at column {column}, after \"{}\"; save the input as UTF-8",
            excerpt(&before[start..])
        );
        Fault::new(FaultCode::InvalidUtf8, detail)
    })
}

#[cold]
pub(super) fn invalid(detail: String) -> Fault {
    Fault::new(FaultCode::InvalidExample, detail)
}

/// The field with this name, unless the name is too long.
#[inline(always)]
pub(super) fn field(builder: &mut BatchBuilder, name: &str) -> Result<FieldId, Fault> {
    if name.len() > MAX_NAME_BYTES || builder.name_bytes() > MAX_NAME_BYTES_PER_CHUNK {
        return Err(invalid(format!(
            "the field name \"{}\" is too long: a name with its namespaces may have {MAX_NAME_BYTES} \
             bytes, and all names together {MAX_NAME_BYTES_PER_CHUNK}",
            excerpt(name)
        )));
    }
    Ok(builder.field(name))
}

/// A finite decimal number in any spelling.
#[inline(always)]
pub(super) fn number(spelling: &str) -> Option<Number> {
    spelling.parse::<i32>().map(|small| f64::from(small).into()).ok().or_else(|| Number::parse(spelling))
}

/// Appends `text` as a JSON number or boolean if it is spelled as one, and else as a string.
#[inline]
pub(super) fn push_json(out: &mut String, text: &str) {
    let unsigned = text.trim_prefix('+');
    if matches!(text, "0" | "1" | "-1" | "true" | "false") {
        out.push_str(text);
    } else if let Some(number) = spells_number(text).then(|| Number::parse(text)).flatten() {
        match unsigned.trim_start_matches('-').starts_with('.') {
            true => _ = write!(out, "{:?}", number.value),
            false => out.push_str(unsigned),
        }
    } else {
        push_json_string(out, text);
    }
}

/// Appends an id: a string, unless it is a plain integer.
pub(super) fn push_id(out: &mut String, text: &str) {
    match text.bytes().all(|byte| byte.is_ascii_digit()) && spells_number(text) {
        true => out.push_str(text),
        false => push_json_string(out, text),
    }
}

pub(super) fn push_json_string(out: &mut String, text: &str) {
    _ = write!(out, "{}", serde_json::Value::from(text));
}

/// Appends classes that are separated by commas as a JSON array.
pub(super) fn push_json_list(out: &mut String, text: &str) {
    out.push('[');
    for (position, class) in text.split(',').map(str::trim).filter(|class| !class.is_empty()).enumerate() {
        out.push_str(if position > 0 { "," } else { "" });
        push_json(out, class);
    }
    out.push(']');
}

/// Replaces `out` with the label of a VW or LIBSVM line, in which every number is a number.
#[inline]
pub(super) fn set_label(out: &mut String, text: &str, is_multilabel: bool) {
    out.clear();
    if is_multilabel || text.bytes().any(|byte| byte == b',') {
        push_json_list(out, text);
    } else if matches!(text, "0" | "1" | "-1") {
        out.push_str(text);
    } else if let Some(number) = (!spells_number(text)).then(|| Number::parse(text)).flatten() {
        _ = write!(out, "{}", number.value);
    } else if !text.is_empty() {
        push_json(out, text);
    }
}
