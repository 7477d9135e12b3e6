//! How a chunk's values are dealt to independent coders and trellises: value `i` goes to lane
//! `i % count`.

use crate::simd::LANES;

pub(crate) const MOST_LANES: usize = 4 * LANES;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    /// A power of two.
    pub count: usize,
}

impl Lanes {
    /// Each lane costs bytes and saves time, which balance at a multiple of the root of `len`.
    pub fn of(len: usize) -> Self {
        let count = 1 << (len.next_power_of_two().ilog2().saturating_sub(5) / 2);
        Self { count: MOST_LANES.min(count) }
    }

    /// Lanes in use in each vector.
    #[inline(always)]
    pub fn width(self) -> usize {
        self.count.min(LANES)
    }

    /// The first lane of the vector that holds value number `at`.
    #[inline(always)]
    pub fn first_lane(self, at: usize) -> usize {
        at & (self.count - 1) & (MOST_LANES - LANES)
    }

    /// 1 for each lane of a vector that is in use, else 0.
    pub fn in_use(self) -> [i32; LANES] {
        std::array::from_fn(|lane| i32::from(lane < self.count))
    }

    /// `len` rounded up so that all lanes are equally long.
    pub fn padded(self, len: usize) -> usize {
        len.next_multiple_of(self.count)
    }
}

/// Repeats `$body` with each `$vector` below `$count`, which is at most 4. With constant indices,
/// arrays of vectors stay in registers.
macro_rules! unroll {
    ($vector:ident < $count:expr => $body:block) => {
        unroll!($vector < $count => $body 0 1 2 3)
    };
    ($vector:ident < $count:expr => $body:block $($number:literal)+) => {{$(
        let $vector: usize = std::convert::identity($number);
        if $vector < $count $body
    )+}};
}
pub(crate) use unroll;
