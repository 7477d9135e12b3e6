//! The CRC-32 of a zip file's members, summed from windows that are decoded in any order.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::contents::{Contents, Window};
use crate::common::checksums::crc32_iso_hdlc;
use crate::common::source::Bytes;
use crate::threads::parallel;
use crate::{Progress, Result};

/// As all polynomials here, it has the coefficient of x⁰ in its highest bit.
const POLYNOMIAL: u32 = 0xedb8_8320;
const X_TO_THE_8: u32 = 1 << (31 - 8);

/// For each k, the factor by which 2ᵏ more bytes multiply the share of those before them.
const SHIFTS: [u32; 64] = {
    let (mut shifts, mut k) = ([X_TO_THE_8; 64], 1);
    while k < 64 {
        shifts[k] = multiply(shifts[k - 1], shifts[k - 1]);
        k += 1;
    }
    shifts
};

pub(super) struct Checksums<'a> {
    contents: &'a Contents<'a>,
    sums: Vec<AtomicU32>,
}

impl<'a> Checksums<'a> {
    pub fn new(contents: &'a Contents<'a>) -> Self {
        Self { contents, sums: contents.runs.iter().map(|_| AtomicU32::new(0)).collect() }
    }

    /// Reads a window, and adds it to its run's checksum.
    pub fn read<'b>(&self, window @ (span, range): &Window<'b>) -> Result<Bytes<'b>> {
        let bytes = span.source.read(range.clone())?;
        if let Some(run) = span.run {
            self.sums[run].fetch_xor(self.contents.share(run, window, &bytes), Relaxed);
        }
        Ok(bytes)
    }

    /// Right once each window of the run has been read.
    pub fn get(&self, run: usize) -> [u8; 4] {
        self.sums[run].load(Relaxed).to_le_bytes()
    }
}

impl Contents<'_> {
    /// Decodes a run for its checksum alone.
    pub(super) fn checksum(&self, run: usize, progress: &Progress) -> Result<[u8; 4]> {
        let first = self.spans.partition_point(|span| span.offset < self.runs[run].start);
        let spans = self.spans[first..].iter().take_while(|span| span.run == Some(run));
        let sum = AtomicU32::new(0);
        parallel::for_each(spans.flat_map(|span| span.windows()), |window| {
            let bytes = window.0.source.read(window.1.clone())?;
            sum.fetch_xor(self.share(run, &window, &bytes), Relaxed);
            progress.check()
        })?;
        Ok(sum.into_inner().to_le_bytes())
    }

    /// A CRC is linear, so it is the sum of its windows', each shifted past the bytes that follow.
    fn share(&self, run: usize, (span, range): &Window<'_>, bytes: &[u8]) -> u32 {
        let following = self.runs[run].end - (span.offset + range.end);
        let shifts = SHIFTS.iter().enumerate().filter(|(k, _)| following >> k & 1 == 1);
        shifts.fold(crc32_iso_hdlc(bytes), |share, (_, &shift)| multiply(share, shift))
    }
}

/// The product of two polynomials, modulo the CRC's.
const fn multiply(mut a: u32, mut b: u32) -> u32 {
    let mut product = 0;
    while a != 0 {
        product ^= b * (a >> 31);
        (a, b) = (a << 1, (b >> 1) ^ (POLYNOMIAL * (b & 1)));
    }
    product
}
