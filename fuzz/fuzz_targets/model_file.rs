//! Any bytes as a model file, and as the contents of one whose checksums are right.
#![no_main]

use learnd::formats::Decoder;
use learnd::model::{ClassLimits, Model, Scoring};
use learnd::service::{AnswerOptions, model_file, write_predictions};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = model_file::read(data, |_| Ok(()));

    // The state is JSON, so the first zero byte can part it from the tables.
    let mut parts = data.splitn(2, |&byte| byte == 0);
    let (state, mut tables) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let Ok(model) = Model::thaw(state, &mut tables, |_| Ok(())) else { return };
    let examples = br#"[{"x": 1.5, "t": "a b", "label": 1}, {"x": 2, "label": [0]}]"#;
    let batch = Decoder::default().decode_document(examples).unwrap().batch;
    model.learn(&batch, &model.admit(&batch, 0..2, ClassLimits::default(), false), Scoring::Fresh, true);
    write_predictions(&model, &batch, &[], AnswerOptions { top: None, explain: true });
    model.quality().details(model.spec().task, &model.classes());
});
