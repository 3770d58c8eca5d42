//! The decoders: ways of saving one example that must agree, and input that must be refused.

use std::sync::Arc;

use learnd::formats::{Decoder, Format, Framer};
use learnd::record::{Batch, Reader};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// Each row's digest, and each rejection's line and detail; or why nothing could be read.
type Read = Result<(Vec<u64>, Vec<(u64, String)>), String>;

fn read_in_chunks(decoder: Decoder, bytes: &[u8], piece: usize, records: usize) -> Read {
    let (decoder, mut digests, mut rejected) = (Arc::new(decoder), Vec::new(), Vec::new());
    let mut framer = Framer::new(decoder.clone());
    for piece in bytes.chunks(piece).map(Some).chain([None]) {
        match piece {
            Some(piece) => framer.push(piece.to_vec().into()),
            None => framer.finish(),
        }
        .map_err(|fault| fault.detail)?;
        while let Some(chunk) = framer.take(records, Framer::CHUNK_BYTES) {
            let (decoded, mut logged) = (decoder.decode(&chunk), Vec::new());
            decoded.batch.encode(&mut logged);
            digests.extend(Batch::decode(&mut Reader(&logged)).unwrap().rows().map(|row| row.digest()));
            rejected.extend(decoded.rejected.into_iter().map(|rejection| (rejection.line, rejection.fault.detail)));
        }
    }
    Ok((digests, rejected))
}

/// Also checks that it makes no difference how the bytes arrive.
fn read(format: Format, text: impl AsRef<[u8]>) -> Read {
    let [whole, bytewise] =
        [usize::MAX, 1].map(|piece| read_in_chunks(Decoder { format, ..Decoder::default() }, text.as_ref(), piece, 3));
    assert_eq!(whole, bytewise);
    whole
}

#[track_caller]
fn assert_reads_as(format: Format, text: &str, examples: &Value) {
    let expected = read(Format::Ndjson, crate::support::lines(examples.as_array().unwrap())).unwrap();
    assert_eq!((read(format, text), expected.1.len()), (Ok(expected.clone()), 0), "{text}");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let examples = json!([
        {"day": "2027-01-31", "price": 1234.5, "note": "say \"hi\",\nthen go", "ok": true, "label": 1},
        {"day": "2027-02-01", "price": -0.25, "ok": false, "label": 0},
    ]);
    let plain =
        "day,price,note,ok,label\n2027-01-31,1234.5,\"say \"\"hi\"\",\nthen go\",true,1\n2027-02-01,-0.25,,false,0\n";
    let note = "\"say \"\"hi\"\",\nthen go\"";
    for text in [
        plain.to_owned(),
        plain.trim_end().replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace("1234.5", "１２３４．５").replace("2027-01-31", "２０２７-０１-３１"),
        format!("\u{feff}{plain}\n,,,,\n"),
        format!("Sales report\n\n{plain}"),
        format!("Sales report,,,,\n{}", plain.replace("label", "Label")),
        format!("sep=;\nday;price;note;ok;label\n31.01.2027;1.234,5;{note};TRUE;1\n01.02.2027;-0,25;NA;FALSE;0"),
        format!("day\tprice\tnote\tok\tlabel\n1/31/27\t1,234.50\t{note}\tTrue\t+1\n2/1/27\t-.25\tnull\tFalse\t0"),
        format!(
            ",day, price, note, ok, label\n0, 31-Jan-2027, \"1,234.5\", {note}, true, 1\n1, 2027/2/1, -2.5e-1, , false, 0"
        ),
    ] {
        assert_reads_as(Format::Csv, &text, &examples);
    }
}

#[test]
fn a_data_row_is_not_taken_for_the_header() {
    assert_reads_as(
        Format::Csv,
        "t,kind\nhello,text\nname,label\n",
        &json!([{"t": "hello", "kind": "text"}, {"t": "name", "kind": "label"}]),
    );
    assert_reads_as(Format::Csv, ",,a\n1,2,x\n3,4,y\n", &json!([{"a": "x"}, {"a": "y"}]));
    assert_reads_as(Format::Csv, "a\n1\na\n", &json!([{"a": 1}, {"a": "a"}]));
    assert_reads_as(
        Format::Csv,
        "a,b\nr1,1,2\nr2,3,4\nr3,5,6\n",
        &json!([{"a": 1, "b": 2}, {"a": 3, "b": 4}, {"a": 5, "b": 6}]),
    );
}

#[test]
fn an_ambiguous_table_names_its_flag() {
    for (text, word) in [
        ("a;b\n1,234;x\n", "--decimal"),
        ("a;b\n1,5;2.5\n", "--decimal"),
        ("a,b\n01/02/2027,x\n", "--date-order"),
        ("a,b;c\n1,2;3\n", "--delimiter"),
        ("a,a\n1,2\n", "two columns"),
        ("1,2,0\n3,4,1\n", "header"),
        ("{\"a\": 1, \"b\": 2}\n", "JSON"),
    ] {
        assert!(read(Format::Csv, text).is_err_and(|detail| detail.contains(word)), "{text}");
    }
}

#[test]
fn a_bad_row_costs_only_itself() {
    let (rows, rejected) =
        read(Format::Csv, b"a,b\n\"two\nlines\",1\n5\" disk,2\n\"stray,3\nx,4\n1,2,3\nshort\n\xff,5\n\"y\",6\n")
            .unwrap();
    assert_eq!((rows.len(), rejected.iter().map(|it| it.0).collect::<Vec<_>>()), (4, vec![5, 7, 8, 9]));
}

#[test]
fn vw_libsvm_and_arrays_are_the_json_that_the_docs_give() {
    let vw = "+1 2 'a7 |title Cheap flights |user site=a7 age:31 city:oslo|s:0.5 x y:4 | z:1e3\r\nid|v :1 :2\n1,3 |a x";
    let same = json!([
        {"features": {"title": "Cheap flights", "user": ["site=a7"], "user.age": 31, "user.city": "oslo", "s": {"x": 0.5, "y": 2}, "z": 1000}, "label": 1, "weight": 2, "id": "a7"},
        {"features": {"v": [1, 2]}, "id": "id"},
        {"a": "x", "label": [1, 3]},
    ]);
    assert_reads_as(Format::Vw, vw, &same);
    let libsvm = "# made by hand\n-1 qid:3 1:0.5\t07:2 9:0 # first\n+1\n";
    assert_reads_as(Format::Libsvm, libsvm, &json!([{"1": 0.5, "7": 2, "label": -1}, {"label": 1}]));
    let tricky = json!([{"a": "],\\\"[", "b": [1, {"c": 2}]}, {}]);
    assert_reads_as(Format::Json, &format!("\u{feff} {tricky:#}\n"), &tricky);
    assert!(read(Format::Json, "[{}, {").is_err_and(|detail| detail.contains("cut short")));
}

#[test]
fn what_vw_would_guess_at_is_refused() {
    let vw = [
        "1 |a x:1.5abc",
        "1 |a x:nan",
        "1 |a x:1e999",
        "1 |a x:",
        "1 |a:foo x",
        "1 id |a x",
        "1 -1 |a x",
        "1 2 3 |a x",
        "1 a:1",
    ];
    let libsvm = ["1 3", "1 a:1", "1 3:nan", "1 3:1 3:2", "a,b,c"];
    for (format, lines) in [(Format::Vw, &vw[..]), (Format::Libsvm, &libsvm)] {
        assert_eq!(
            read(format, lines.join("\n")).map(|(rows, rejected)| (rows.len(), rejected.len())),
            Ok((0, lines.len()))
        );
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,20}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((".{0,3}", inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_scanner_accepts_what_serde_json_accepts(value in any_json(), at: prop::sample::Index, byte in prop::sample::select(&b"\"\\{}[],:0-.e \tu\xff"[..]), removes: bool) {
        let mut text = json!({"a": value}).to_string().into_bytes();
        prop_assert!(Decoder::default().decode_document(&text).is_ok());
        let at = 1 + at.index(text.len() - 1);
        text.splice(at..at + usize::from(removes), [byte]);
        prop_assert_eq!(Decoder::default().decode_document(&text).is_ok(), serde_json::from_slice::<Value>(&text).is_ok());
    }

    #[test]
    fn any_text_reads_the_same_in_any_pieces(text in "(a,b\n)?([ab01,;\" |:.\n\\[\\]{}é]|\r\n){0,40}", format in prop::sample::select(vec![Format::Csv, Format::Json, Format::Vw, Format::Libsvm])) {
        _ = read(format, text);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    /// A decoder that keeps spellings, for explaining, takes none of the quick ways.
    #[test]
    fn the_quick_ways_read_what_the_slow_ones_do(
        rows in prop::collection::vec(
            prop::collection::vec((0..9usize, "-?[0-9]{1,10}(\\.[0-9]{1,10})?(e-2)?|[a-z0-9]{1,18}|[a-z0-9]{50,70}|[a-cA=é.]{1,5}|nan"), 9),
            60,
        ),
        shuffles: bool,
    ) {
        const KEYS: [&str; 9] = ["a", "b1", "a_key_of_some_length", "é", "a_key_that_is_longer_than_a_vector", "e", "f", "g", "h"];
        let join = |separator: &str, cell: &dyn Fn(usize, &str) -> String| -> Vec<String> {
            let cells = |row: &Vec<(usize, String)>| -> Vec<_> {
                row.iter().enumerate().map(|(at, (key, value))| cell(if shuffles { *key } else { at }, value)).collect()
            };
            rows.iter().map(|row| cells(row).join(separator)).collect()
        };
        let json = |key: usize, value: &str| match value.parse::<f64>() {
            Ok(number) if number.is_finite() && key < 7 => format!("\"{}\":{value}", KEYS[key]),
            _ => format!("\"{}\": \"{value}\"", KEYS[key]),
        };
        let vw = |key: usize, value: &str| if key < 5 { format!("{}:{value}", KEYS[key]) } else { value.to_owned() };
        let files = [
            (Format::Ndjson, "", join(",", &json).iter().map(|row| format!("{{{row},\"n\":{{{row}}},{row},{row}}}\n")).collect::<String>()),
            (Format::Vw, "", join(" ", &vw).iter().map(|row| format!("1 |n {row} |m {row} {row} {row} {row}\n")).collect()),
            (Format::Csv, "a,b,c,d,e,f,g,h,i\n", join(",", &|_, value| value.into()).join("\n")),
        ];
        for (format, header, text) in files {
            let [quick, slow] = [false, true].map(|keeps_spellings| {
                let decoder = Decoder { format, keeps_spellings, ..Decoder::default() };
                read_in_chunks(decoder, format!("{header}{text}").as_bytes(), 5000, usize::MAX)
            });
            prop_assert_eq!(quick, slow);
        }
    }

    #[test]
    fn a_decimal_is_the_nearest_float(spellings in prop::collection::vec("-?(0|[1-9][0-9]{0,16})\\.([0-9]{1,15}|[0-9]{1,60})|-?0\\.0{0,9}[0-9]{1,9}|[0-9]", 200), is_spaced: bool) {
        let exact = |spelling: &String| format!("{:e}", spelling.parse::<f64>().unwrap());
        let spellings: Vec<_> = spellings.into_iter().filter(|it| it.parse::<f64>().unwrap().abs() < 9e15).collect();
        let line = |numbers: Vec<String>| format!("{{\"v\":[{}]}}", numbers.join(if is_spaced { ", " } else { "," }));
        let pairs = |numbers: Vec<String>| (1..).zip(numbers).fold("1".to_owned(), |line, (at, x)| format!("{line} {at}:{x}"));
        let [plain, with_exponents] = [spellings.clone(), spellings.iter().map(exact).collect()];
        prop_assert_eq!(read(Format::Ndjson, line(plain.clone())), read(Format::Ndjson, line(with_exponents.clone())));
        prop_assert_eq!(read(Format::Libsvm, pairs(plain)), read(Format::Libsvm, pairs(with_exponents)));
    }
}

#[test]
fn a_libsvm_index_is_the_same_field_however_it_is_spelled() {
    let indices = ["7", "12345678", "123456789", "1234567890123456", "12345678901234567"];
    let line = |prefix: &str| {
        indices.iter().fold("1".to_owned(), |line, index| format!("{line} {prefix}{index}:2")) + &" ".repeat(40)
    };
    assert_eq!(read(Format::Libsvm, line("")), read(Format::Libsvm, line("0")));
    for index in indices {
        let rejected = read(Format::Libsvm, format!("{} +{index}:1", line(""))).unwrap().1;
        assert!(rejected[0].1.contains(&format!("\"{index}\" appears twice")), "{rejected:?}");
    }
}

#[test]
fn sparse_rows_read_alike_in_every_format_and_in_any_chunks() {
    let mut rng = fastrand::Rng::with_seed(1);
    let values = [
        ["1", "3", "250", "12345678901234567890"],
        ["0.25", "0.12345678901234", "0.123456789012345", "0.5e-2"],
        ["-0.0312345678", "12.5", "2.0", "1e-3"],
    ]
    .concat();
    let mut row = |_| -> std::collections::BTreeMap<_, _> {
        let term = |_| (10f64.powf(17.0 * rng.f64().powi(2)) as u64, values[rng.usize(..values.len())]);
        (0..60).map(term).collect()
    };
    let rows: Vec<_> = (0..600).map(&mut row).collect();
    let text = |start: &str, pair: &dyn Fn(&u64, &str) -> String, separator: &str, end: &str| -> String {
        let pairs =
            |row: &std::collections::BTreeMap<_, &str>| -> Vec<_> { row.iter().map(|(at, x)| pair(at, x)).collect() };
        rows.iter().map(|row| format!("{start}{}{end}\n", pairs(row).join(separator))).collect()
    };
    let json = |prefix: &str| text("{\"label\":1,", &|at, x| format!("\"{prefix}{at}\":{x}"), ",", "}");
    let plain = |start: &str| text(start, &|at, x| format!("{at}:{x}"), " ", "");
    let read = |format, text: &str, records| {
        read_in_chunks(Decoder { format, ..Decoder::default() }, text.as_bytes(), usize::MAX, records).unwrap()
    };
    let long = "a_name_of_twenty_six_bytes";
    for (format, text, prefix) in [
        (Format::Ndjson, json(""), ""),
        (Format::Libsvm, plain("1 "), ""),
        (Format::Vw, plain("1 | "), ""),
        (Format::Vw, plain("1 |n "), "n."),
        (Format::Vw, plain("1 |e\u{301} "), "é."),
        (Format::Vw, text("1 | ", &|at, x| format!("{long}{at}:{x}"), " ", ""), long),
    ] {
        let one_by_one = read(Format::Ndjson, &json(prefix), 1);
        assert_eq!(one_by_one.0.len(), rows.len());
        assert_eq!(read(format, &text, usize::MAX), one_by_one, "{format:?}");
    }
}
