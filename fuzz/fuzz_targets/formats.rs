//! Any bytes, in any format and any pieces, through framing, decoding and the log's encoding.
//! `FUZZ_FORMATS=csv,tsv` keeps to some formats.
#![no_main]

use std::sync::{Arc, LazyLock};

use learnd::formats::{Decoder, Format, Framer, InputLimits};
use learnd::record::{Batch, Reader};

static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_FORMATS").ok();
    let is_wanted = |format: &Format| {
        wanted.as_ref().is_none_or(|names| names.split(',').any(|name| name.eq_ignore_ascii_case(&format!("{format:?}"))))
    };
    [Format::Ndjson, Format::Json, Format::Csv, Format::Tsv, Format::Vw, Format::Libsvm].into_iter().filter(is_wanted).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, piece, bytes @ ..] = data else { return };
    let decoder = Arc::new(Decoder {
        format: FORMATS[usize::from(choice % 8) % FORMATS.len()],
        is_multilabel: choice & 8 != 0,
        keeps_spellings: choice & 16 != 0,
        limits: InputLimits { line_bytes: if choice & 32 != 0 { 40 } else { 1 << 20 }, nesting: 64 },
        ..Decoder::default()
    });
    if matches!(decoder.format, Format::Ndjson | Format::Json) {
        _ = decoder.decode_document(bytes);
    }
    let mut framer = Framer::new(decoder.clone());
    for piece in bytes.chunks(usize::from(*piece).pow(2) + 1).map(Some).chain([None]) {
        let framed = match piece {
            Some(piece) => framer.push(piece.to_vec().into()),
            None => framer.finish(),
        };
        while let Some(chunk) = framer.take(100, 1000) {
            let mut logged = Vec::new();
            decoder.decode(&chunk).batch.encode(&mut logged);
            Batch::decode(&mut Reader(&logged)).expect("what is logged can be replayed");
        }
        if framed.is_err() {
            return;
        }
    }
});
