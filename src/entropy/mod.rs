//! Integers to bytes and back: two entropy coders behind one interface.
//!
//! A caller hands over signed indices, each with a *class* that says how large it is likely to be,
//! and says whether a trellis made them. It gets back points of the quantizer's grid.

mod adaptive;
pub(crate) mod bits;
pub(crate) mod cabac;
pub(crate) mod lanes;
pub(crate) mod math;
pub(crate) mod rans;
pub(crate) mod released;
#[cfg(test)]
mod tests;
pub(crate) mod trellis;

use std::ops::Range;

use crate::common::scratch::Scratch;
use crate::simd::{self, Kernel, LANES, Simd};
use crate::{Error, Result};

/// A decoder hands over this many values at a time, so that they stay in the nearest cache.
/// It is a whole number of rANS's rounds.
pub(crate) const BLOCK: usize = 3072;
/// The magnitudes of indices are below this.
pub(crate) const INDEX_LIMIT: i32 = 1 << 21;
/// A chunk has no more classes than this, and with rANS no more than [`rans::MOST_CLASSES`].
pub(crate) const MOST_CLASSES: usize = 32;

/// How indices are turned into bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "encode",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Coder {
    /// Interleaved rANS, which runs in SIMD lanes.
    #[default]
    Rans = 0,
    /// Adaptive binary arithmetic coding, which is far slower.
    Cabac = 1,
}

/// What a chunk's indices were written as. The discriminants are the format's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bitstream {
    /// What [`Coder::Rans`] wrote in dusq 0.1. It is only read.
    TableRans = 0,
    Cabac = 1,
    Rans = 2,
}

/// What both sides know about a chunk's indices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contexts {
    /// From 1 to [`MOST_CLASSES`].
    pub classes: usize,
    /// How much larger each class's indices are than the last's, in eighths of an octave.
    pub spacing: i32,
    pub trellis: bool,
}

impl Contexts {
    const NONE: Self = Self { classes: 1, spacing: 0, trellis: false };

    /// A context is a class, together with a quantizer if there is a trellis.
    fn count(self) -> usize {
        self.classes * self.quantizers()
    }

    fn quantizers(self) -> usize {
        1 + usize::from(self.trellis)
    }

    fn is_odd(self, context: usize) -> bool {
        self.trellis && context % 2 == 1
    }
}

/// The caller's side of decoding. Both methods go through the chunk in order, a block at a time.
pub(crate) trait Receiver {
    /// Gives the classes of the values from number `start` on.
    fn classes(&self, start: usize, out: &mut [u8]);

    /// A decoder need not hand over blocks that have none of these values, nor go on after them.
    fn wanted(&self) -> Range<usize> {
        0..usize::MAX
    }

    /// Where those values will be written, to be fetched while they are decoded.
    fn destination(&self, _start: usize) -> &[u8] {
        &[]
    }

    /// Takes those `len` values, which have a vector of free space on each side. They are whole
    /// numbers, and damaged bytes can make them any.
    fn points(&mut self, start: usize, points: &mut [f32], len: usize) -> Result<()>;

    /// A shorter way for values that fit 16 bits, which have a vector of free space after them. If it
    /// returns false, they come through [`Self::points`] instead.
    fn short_points(&mut self, _start: usize, _points: &[i16], _len: usize) -> bool {
        false
    }
}

/// The length of a buffer for `len` values, which lets kernels work in whole vectors. An encoder's
/// buffers hold zeros after the values.
pub(crate) const fn padded(len: usize) -> usize {
    len.next_multiple_of(lanes::MOST_LANES) + lanes::MOST_LANES
}

impl Coder {
    pub(crate) fn bitstream(self) -> Bitstream {
        match self {
            Self::Rans => Bitstream::Rans,
            Self::Cabac => Bitstream::Cabac,
        }
    }

    /// Appends `len` indices of magnitudes under [`INDEX_LIMIT`] to `out`. Both slices are
    /// [`padded`], and `indices` is used as working memory.
    pub(crate) fn encode_in(
        self,
        contexts: Contexts,
        (indices, classes): (&mut [i32], &[u8]),
        len: usize,
        out: &mut Vec<u8>,
    ) {
        match self {
            Self::Rans => rans::encode(indices, classes, len, contexts, out),
            Self::Cabac => adaptive::encode(&indices[..len], classes, contexts, out),
        }
    }

    /// As [`Self::encode_in`], for indices that are all alike and cluster around zero.
    pub(crate) fn encode(self, indices: &[i32], out: &mut Vec<u8>) {
        let len = indices.len();
        let (mut copy, mut classes) = (Scratch::new(padded(len)), Scratch::new(padded(len)));
        copy[..len].copy_from_slice(indices);
        copy[len..].fill(0);
        classes.fill(0);
        self.encode_in(Contexts::NONE, (&mut copy, &classes), len, out);
    }
}

impl Bitstream {
    pub(crate) fn from_code(code: u8) -> Result<Self> {
        let known = [Self::TableRans, Self::Cabac, Self::Rans]
            .into_iter()
            .find(|known| *known as u8 == code);
        known.ok_or_else(|| Error::Unsupported(format!("entropy coder number {code}")))
    }

    /// The coder that writes it, or once did.
    pub(crate) fn coder(self) -> Coder {
        if self == Self::Cabac { Coder::Cabac } else { Coder::Rans }
    }

    /// Decodes `len` values, which must use up `bytes`.
    pub(crate) fn decode_in(
        self,
        contexts: Contexts,
        bytes: &[u8],
        len: usize,
        receiver: &mut dyn Receiver,
    ) -> Result<()> {
        match self {
            Self::TableRans => released::decode(bytes, len, contexts, receiver),
            Self::Rans => rans::decode(bytes, len, contexts, receiver),
            Self::Cabac => adaptive::decode(bytes, len, contexts, receiver),
        }
    }

    /// The counterpart of [`Coder::encode`]. `sink` gets each block's start and indices, in order.
    pub(crate) fn decode(
        self,
        bytes: &[u8],
        len: usize,
        sink: &mut dyn FnMut(usize, &[i32]) -> Result<()>,
    ) -> Result<()> {
        struct Alike<'a>(&'a mut dyn FnMut(usize, &[i32]) -> Result<()>, Scratch<i32>);

        impl Receiver for Alike<'_> {
            fn classes(&self, _: usize, out: &mut [u8]) {
                out.fill(0);
            }

            fn points(&mut self, start: usize, points: &mut [f32], len: usize) -> Result<()> {
                simd::run(Round(&points[LANES..][..len.next_multiple_of(LANES)], &mut self.1));
                self.0(start, &self.1[..len])
            }
        }
        self.decode_in(Contexts::NONE, bytes, len, &mut Alike(sink, Scratch::new(BLOCK)))
    }
}

struct Round<'a>(&'a [f32], &'a mut [i32]);

impl Kernel for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let limit = INDEX_LIMIT as f32;
        for (points, out) in self.0.as_chunks().0.iter().zip(self.1.as_chunks_mut().0) {
            *out =
                s.lanes_i(s.round(s.max(s.min(s.load(points), s.splat(limit)), s.splat(-limit))));
        }
    }
}
