//! What a label's JSON means, whatever the model has learned.

use std::borrow::Cow;

use serde_json::value::RawValue;
use unicode_normalization::UnicodeNormalization;

use crate::record::{Fault, FaultCode, Number, excerpt, spells_number};

const MAX_CLASS_BYTES: usize = 1024;

/// The request that a user who meant a regression should make.
pub(super) const REGRESSION_REMEDY: &str = "to predict a number, make a regression model with \
    PUT /models/NAME {\"task\": \"regression\"} and send to /models/NAME/learn, or train with \
    --task regression";

#[cold]
pub(super) fn invalid(json: &str, cause: &str) -> Fault {
    Fault::new(FaultCode::InvalidLabel, format!("the label {} {cause}", excerpt(json)))
}

/// The label of a row that must have one.
#[inline]
pub(super) fn required(label: Option<&str>) -> Result<&str, Fault> {
    label.ok_or_else(|| {
        let detail = "the example has no label; add a \"label\" field, or name the field that \
                      holds it with ?label=FIELD or --label (in VW text, put a space between the label and the bar)";
        Fault::new(FaultCode::MissingLabel, detail)
    })
}

/// A string's contents, or a number's or a boolean's spelling.
#[inline]
pub(super) fn text(json: &str) -> Result<Cow<'_, str>, Fault> {
    match json.as_bytes() {
        [b'"', .., b'"'] if !json.contains('\\') => Ok(Cow::Borrowed(&json[1..json.len() - 1])),
        [b'"', ..] => serde_json::from_str(json).map(Cow::Owned).map_err(|_| invalid(json, "is not text")),
        [b'[', ..] => Err(invalid(json, "is an array; only a multilabel model takes several classes")),
        [b'{', ..] => Err(invalid(json, "is an object; use a string, a number or a boolean")),
        _ => Ok(Cow::Borrowed(json)),
    }
}

/// A regression's label.
#[inline]
pub(super) fn number(json: &str) -> Result<f64, Fault> {
    let number = Number::parse(text(json)?.trim()).map(|number| number.value);
    number.ok_or_else(|| invalid(json, "is not a finite number, which a regression needs"))
}

/// Whether a label of a binary model without declared classes is the positive one.
#[inline(always)]
pub(super) fn is_positive(json: &str) -> Result<bool, Fault> {
    match *json.as_bytes() {
        // One branch for both, since which of them comes next cannot be predicted.
        [digit] if digit | 1 == b'1' => Ok(digit == b'1'),
        [b'-', b'1'] => Ok(false),
        _ => is_spelled_positive(json),
    }
}

fn is_spelled_positive(json: &str) -> Result<bool, Fault> {
    let text = text(json)?;
    let is_any = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(&text));
    match &*text {
        "1" => Ok(true),
        "0" | "-1" => Ok(false),
        _ if is_any(["true", "yes"]) => Ok(true),
        _ if is_any(["false", "no"]) => Ok(false),
        _ => match ClassKey::read(json)?.whole()?.text.as_ref() {
            "1" => Ok(true),
            "0" | "-1" => Ok(false),
            _ => Err(invalid(
                json,
                "is not one of 1/0, 1/-1, true/false or yes/no; list the two classes in the \
                 spec's \"classes\" (--classes), or use a multiclass model",
            )),
        },
    }
}

/// The JSON of each class in a multilabel label.
pub(super) fn members(json: &str) -> Result<Vec<&str>, Fault> {
    let members: Vec<&RawValue> = serde_json::from_str(json)
        .map_err(|_| invalid(json, "is not an array, which a multilabel model needs; write [\"a\"] or []"))?;
    Ok(members.into_iter().map(RawValue::get).collect())
}

/// What all spellings of one class have in common.
pub(super) struct ClassKey<'a> {
    pub text: Cow<'a, str>,
    pub is_number: bool,
    is_fraction: bool,
}

impl<'a> ClassKey<'a> {
    #[inline]
    pub fn read(json: &'a str) -> Result<Self, Fault> {
        let text = text(json)?;
        if text.is_empty() || json == "null" {
            return Err(invalid(json, "is empty; a class needs a name"));
        } else if text.len() > MAX_CLASS_BYTES {
            return Err(invalid(json, &format!("is longer than the {MAX_CLASS_BYTES} bytes a class may have")));
        }
        let is_bare = !json.starts_with('"');
        let number = (is_bare || spells_number(&text)).then(|| Number::parse(&text)).flatten();
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        let text = match number {
            Some(_) if is_plain => text,
            Some(number) if number.is_integer() => Number::integer_digits(&text, number.value).into(),
            Some(number) => number.value.to_string().into(),
            None if text.eq_ignore_ascii_case("true") => "true".into(),
            None if text.eq_ignore_ascii_case("false") => "false".into(),
            None if text.is_ascii() => text,
            None => text.nfc().collect::<String>().into(),
        };
        Ok(Self { text, is_number: number.is_some(), is_fraction: number.is_some_and(|it| !it.is_integer()) })
    }

    /// Refuses a fractional number, which is far more often a quantity than a class.
    #[inline]
    pub fn whole(self) -> Result<Self, Fault> {
        if self.is_fraction {
            let cause = format!("is a fractional number, and this model is a classifier; {REGRESSION_REMEDY}");
            return Err(invalid(&self.text, &cause));
        }
        Ok(self)
    }
}
