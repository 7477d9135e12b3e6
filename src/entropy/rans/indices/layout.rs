//! Which indices each symbol stands for.
//!
//! Symbol 0 is zero. Any other index is coded by its sign and its *distance*, which is its magnitude
//! less 1. The buckets widen away from zero, where indices are rarer and so matter less.

use crate::entropy::rans::table::SYMBOLS;

/// A bucket's signs. One that has both spends a raw bit on them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Both,
    Positive,
    Negative,
}

/// With a shift of 0, a symbol stands for the distances from `first` up to `end`.
pub(super) struct Layout {
    pub first: [u8; SYMBOLS],
    pub end: [u8; SYMBOLS],
    pub side: [Side; SYMBOLS],
    /// Whether every side is [`Side::Both`]. Otherwise none is.
    pub has_sign_bits: bool,
    /// The raw bits, with the sign's.
    pub bits: [u8; SYMBOLS],
    /// 1 where the side is [`Side::Negative`].
    pub negative: [u8; SYMBOLS],
    /// The symbol for each distance under [`NEGATIVE`], or that plus a negative index's distance.
    pub symbols: [u8; 256],
}

/// In [`Layout::symbols`]: the places of negative indices start here.
pub(super) const NEGATIVE: u8 = 128;
/// In [`Layout::symbols`]: no bucket reaches that far.
pub(super) const NO_SYMBOL: u8 = 255;

// The edges of the buckets. Each is a multiple of its bucket's width, and has three significant
// bits at most, which `Histogram` relies on. `experiments/buckets.py` judges the first three.
const BELL: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48];
const HEAVY_TAILS: &[u8] = &[0, 1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96];
const LIGHT_TAILS: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32];
const EIGHT: &[u8] = &[0, 1, 2, 3, 4, 6, 8, 12, 16];
const SEVEN: &[u8] = &[0, 1, 2, 3, 4, 6, 8, 16];

pub(super) static LAYOUTS: [Layout; 7] = [
    Layout::new(&[(Side::Both, BELL)]),
    Layout::new(&[(Side::Both, HEAVY_TAILS)]),
    Layout::new(&[(Side::Both, LIGHT_TAILS)]),
    Layout::new(&[(Side::Positive, BELL)]),
    Layout::new(&[(Side::Negative, BELL)]),
    Layout::new(&[(Side::Positive, EIGHT), (Side::Negative, SEVEN)]),
    Layout::new(&[(Side::Positive, SEVEN), (Side::Negative, EIGHT)]),
];

impl Layout {
    const fn new(sides: &[(Side, &[u8])]) -> Self {
        let mut layout = Self {
            first: [0; SYMBOLS],
            end: [0; SYMBOLS],
            side: [Side::Positive; SYMBOLS],
            has_sign_bits: matches!(sides[0].0, Side::Both),
            bits: [0; SYMBOLS],
            negative: [0; SYMBOLS],
            symbols: [NO_SYMBOL; 256],
        };
        let (mut symbol, mut part, mut edge) = (1, 0, 0);
        while part < sides.len() {
            let (side, edges) = sides[part];
            layout.set(symbol, side, edges[edge], edges[edge + 1]);
            (part, edge) = if edge + 2 < edges.len() { (part, edge + 1) } else { (part + 1, 0) };
            symbol += 1;
        }
        assert!(symbol == SYMBOLS);
        layout
    }

    const fn set(&mut self, symbol: usize, side: Side, first: u8, end: u8) {
        assert!(
            (end - first).is_power_of_two() && first.is_multiple_of(end - first) && end < NEGATIVE
        );
        self.first[symbol] = first;
        self.end[symbol] = end;
        self.side[symbol] = side;
        self.bits[symbol] = (end - first).ilog2() as u8 + self.has_sign_bits as u8;
        self.negative[symbol] = matches!(side, Side::Negative) as u8;
        let mut distance = first as usize;
        while distance < end as usize {
            if !matches!(side, Side::Negative) {
                self.symbols[distance] = symbol as u8;
            }
            if !matches!(side, Side::Positive) {
                self.symbols[NEGATIVE as usize + distance] = symbol as u8;
            }
            distance += 1;
        }
    }
}
