//! learnd
pub mod cli;
pub mod features;
pub mod http;
pub mod formats;
pub mod learners;
pub mod model;
pub mod record;
pub mod service;
pub mod storage;
pub mod weights;

/// TEMPORARY
#[macro_export]
macro_rules! tune {
    ($name:literal, $default:expr) => {{
        static V: std::sync::LazyLock<Option<f64>> = std::sync::LazyLock::new(|| std::env::var($name).ok().map(|v| v.parse().unwrap()));
        match *V { Some(v) => v as _, None => $default }
    }};
}
