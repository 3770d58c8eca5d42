//! The running mean and spread of one numeric field, proof against outliers.
//!
//! The smallest and the largest value are held out of the moments until a new extreme releases
//! them, and a released value moves the moments by at most six deviations.

use bytemuck::{Pod, Zeroable};

/// The moments follow about this many recent values.
const MEMORY: u32 = 8000;
/// From this many on, the moments need only a sample of the values.
const SAMPLED_FROM: u32 = 2000;
/// A field that is not centred needs only a rough scale.
const ROUGHLY_SAMPLED_FROM: u32 = 2 * SETTLED;
/// One of the thousands in a sparse model needs even less.
pub(super) const KNOWN_FROM: u32 = 30;
/// That sample is of one example in this many.
pub(super) const SAMPLED_ONE_IN: u32 = 4;
/// The sample for the thousands in a sparse model is of one in this many.
pub(super) const SELDOM_ONE_IN: u32 = 4 * SAMPLED_ONE_IN;
const CLIP_DEVIATIONS: f64 = 6.0;
/// This many clipped values in a row are a new level, not outliers.
const NEW_LEVEL_RUN: u8 = 8;
/// A field that has risen this often in a row is a clock or a counter.
const CLOCK_RUN: u8 = 20;
/// After this many values, a field that is centred stays so.
const SETTLED: u32 = 100;

/// A settled field's scale moves slowly, and costs a root and a division, so it is set this seldom.
const RESCALE_PERIOD: u32 = 8;

/// One slot of the statistics table, the size of a cache line.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Moments {
    pub key: u64,
    pub mean: f64,
    pub variance: f64,
    /// One over the deviation if centred, else over the root mean square. 0 if that is 0.
    inverse_scale: f64,
    smallest: f64,
    largest: f64,
    /// The model's count of examples at the first value, wrapping.
    first_example: u32,
    /// 0 in a free slot.
    pub seen: u32,
    /// How many values are in the moments, up to [`MEMORY`].
    pub released: u32,
    clipped_run: u8,
    /// How many new largest values there have been since one was below the mean.
    rising_run: u8,
    /// How many values in a row have been dwarfed by the spread.
    dwarfed_run: u8,
    /// [`CENTRED`], [`SAMPLED`] and [`COMMON`].
    marks: u8,
}

const CENTRED: u8 = 1;
/// The moments need only a sample of the values.
const SAMPLED: u8 = 2;
/// The field is centred, or is in a third of the examples.
const COMMON: u8 = 4;

impl Moments {
    pub fn new(key: u64, value: f64, examples: u64) -> Self {
        let (smallest, largest, first_example) = (value, value, examples as u32);
        let marks = if examples == 0 { CENTRED | COMMON } else { 0 };
        Self { key, smallest, largest, first_example, seen: 1, marks, ..Self::zeroed() }
    }

    #[inline(always)]
    pub fn is_centred(&self) -> bool {
        self.marks & CENTRED != 0
    }

    #[inline(always)]
    pub fn is_common(&self) -> bool {
        self.marks & COMMON != 0
    }

    #[inline(always)]
    pub fn needs_every_value(&self) -> bool {
        self.marks & SAMPLED == 0
    }

    /// The same for one of the fields of a sparse model that are not common.
    #[inline(always)]
    pub fn is_unsure(&self) -> bool {
        (self.released < KNOWN_FROM) | (self.clipped_run > 0)
    }

    /// One over the usual size of such a field, once it is sure.
    #[inline(always)]
    pub fn lasting_scale(&self) -> Option<f32> {
        (!self.is_common() && !self.is_unsure()).then_some(self.inverse_scale as f32).filter(|scale| scale.is_normal())
    }

    /// Whether the field is centred, and needs only a sample.
    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.marks == CENTRED | SAMPLED | COMMON
    }

    /// As [`Self::standardise`], for a field that is centred.
    #[inline(always)]
    pub fn deviations(&self, value: f64) -> f64 {
        (value - self.mean) * self.inverse_scale
    }

    #[inline(always)]
    pub fn is_clock(&self) -> bool {
        self.rising_run >= CLOCK_RUN && self.is_centred()
    }

    /// A value in units of the field's usual size.
    #[inline(always)]
    pub fn standardise(&self, value: f64) -> f64 {
        if self.is_centred() { self.deviations(value) } else { self.multiples(value) }
    }

    /// As [`Self::standardise`], for a field that is not centred.
    #[inline(always)]
    pub fn multiples(&self, value: f64) -> f64 {
        if self.inverse_scale > 0.0 { value * self.inverse_scale } else { sign(value) }
    }

    /// For a field that only ever rises: a value's distance from the start, in deviations.
    ///
    /// Its mean runs along with it, so a slope measured from there would come out twice too steep.
    #[inline(always)]
    pub fn since_start(&self, value: f64) -> Option<f64> {
        self.is_clock().then(|| self.standardise(value) - self.standardise(self.smallest).max(-8.0))
    }

    /// `is_seldom` is for a field that is sampled by [`Self::is_unsure`] and [`SELDOM_ONE_IN`].
    #[inline(always)]
    pub fn observe(&mut self, value: f64, examples: u64, is_seldom: bool) {
        let stands_for = match is_seldom {
            true if !self.is_unsure() => SELDOM_ONE_IN,
            false if !self.needs_every_value() => SAMPLED_ONE_IN,
            _ => 1,
        };
        self.seen = self.seen.saturating_add(stands_for);
        self.rising_run = self.rising_run.saturating_add((value > self.largest).into()) * u8::from(value >= self.mean);
        let released = if value > self.largest {
            std::mem::replace(&mut self.largest, value)
        } else if value < self.smallest {
            std::mem::replace(&mut self.smallest, value)
        } else {
            value
        };
        if self.seen > 2 {
            self.release(released);
        }
        if self.released < SETTLED {
            self.check_start(value);
        } else if self.seen & (RESCALE_PERIOD * stands_for - 1) >= stands_for
            && self.clipped_run == 0
            && self.seen < u32::MAX
        {
            return;
        }
        let is_centred = (self.seen > SETTLED && self.is_centred()) || self.should_centre(examples);
        let is_sampled = self.released >= if is_centred { SAMPLED_FROM } else { ROUGHLY_SAMPLED_FROM };
        let is_common = is_centred || 3 * u64::from(self.seen) >= self.chances(examples);
        self.marks = u8::from(is_centred) * CENTRED
            + u8::from(is_sampled && self.clipped_run == 0) * SAMPLED
            + u8::from(is_common) * COMMON;
        let square = self.variance + if self.is_centred() { 0.0 } else { self.mean * self.mean };
        self.inverse_scale = if square > 0.0 { 1.0 / square.sqrt() } else { 0.0 };
    }

    #[inline(always)]
    fn release(&mut self, value: f64) {
        let mut distance = value - self.mean;
        let limit_squared = CLIP_DEVIATIONS * CLIP_DEVIATIONS * self.variance;
        if distance * distance > limit_squared && self.released >= 3 && self.variance > 0.0 {
            self.clipped_run = self.clipped_run.saturating_add(1);
            if self.clipped_run < NEW_LEVEL_RUN {
                distance = limit_squared.sqrt().copysign(distance);
            }
        } else {
            self.clipped_run = 0;
        }
        self.released = (self.released + 1).min(MEMORY);
        let rate = 1.0 / f64::from(self.released);
        self.mean += distance * rate;
        self.variance = (1.0 - rate) * (self.variance + distance * distance * rate);
    }

    /// Among the first values, a second wild one is released before anything can clip it. Then all
    /// others huddle at one end of the range, and the moments must start again.
    fn check_start(&mut self, value: f64) {
        let from_end = (value - self.smallest).min(self.largest - value);
        if from_end > 0.0 {
            self.dwarfed_run =
                if 1e6 * from_end * from_end < self.variance { self.dwarfed_run.saturating_add(1) } else { 0 };
        }
        if self.dwarfed_run >= NEW_LEVEL_RUN {
            (self.mean, self.variance, self.released, self.dwarfed_run) = (value, 0.0, 1, 0);
        }
    }

    /// How many examples the field could have been in. A new one is not common at once.
    fn chances(&self, examples: u64) -> u64 {
        let span = u64::from((examples as u32).wrapping_sub(self.first_example)) + 1;
        span.max((examples + 1).min(30))
    }

    /// Centring a sparse field would lose what its presence says, so only two kinds are centred:
    /// fields that are nearly always there, and those, like timestamps, far from zero.
    fn should_centre(&self, examples: u64) -> bool {
        let is_far = self.variance > 0.0 && 1e4 * self.variance < self.mean * self.mean;
        5 * u64::from(self.seen) >= 4 * self.chances(examples) || (is_far && self.released >= 10)
    }

    pub fn is_sound(&self) -> bool {
        let sizes = [self.mean, self.smallest, self.largest];
        sizes.iter().all(|size| size.abs() <= 2.0 * super::numbers::MAX_MAGNITUDE)
            && (0.0..1e210).contains(&self.variance)
            && (0.0..1e170).contains(&self.inverse_scale)
            && self.released <= MEMORY
    }
}

#[inline(always)]
pub(super) fn sign(value: f64) -> f64 {
    if value == 0.0 { 0.0 } else { value.signum() }
}
