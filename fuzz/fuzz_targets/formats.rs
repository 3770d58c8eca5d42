//! Any bytes, in any format and any pieces, through framing, decoding and the log's encoding.
#![no_main]

use std::sync::Arc;

use learnd::formats::{Decoder, Format, Framer, InputLimits};
use learnd::record::{Batch, Reader};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, piece, bytes @ ..] = data else { return };
    let formats = [Format::Ndjson, Format::Json, Format::Csv, Format::Tsv, Format::Vw, Format::Libsvm];
    let decoder = Arc::new(Decoder {
        format: formats[usize::from(choice % 8) % formats.len()],
        is_multilabel: choice & 8 != 0,
        keeps_spellings: choice & 16 != 0,
        limits: InputLimits { line_bytes: if choice & 32 != 0 { 40 } else { 1 << 20 }, nesting: 64 },
        ..Decoder::default()
    });
    _ = decoder.decode_document(bytes);
    let mut framer = Framer::new(decoder.clone());
    for piece in bytes.chunks(usize::from(*piece) + 1).map(Some).chain([None]) {
        let framed = match piece {
            Some(piece) => framer.push(piece.to_vec().into()),
            None => framer.finish(),
        };
        while let Some(chunk) = framer.take(100) {
            let mut logged = Vec::new();
            decoder.decode(&chunk).batch.encode(&mut logged);
            Batch::decode(&mut Reader(&logged)).expect("what is logged can be replayed");
        }
        if framed.is_err() {
            return;
        }
    }
});
