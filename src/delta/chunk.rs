//! A delta's chunk: the hash of its base, then a list of changes, or its zeros and a codec's bytes.

use super::changes::{self, Change};
use super::zeros::Zeros;
use super::{Form, hash};
use crate::Result;
use crate::codec::{Decoder, Distortion, EncodeError, Encoder, Output};
use crate::common::error::require;
use crate::common::scratch::Scratch;
use crate::common::wire::{Put, Reader};
use crate::tensor::convert::floats;
use crate::tensor::statistics::energy;

// The byte after the hash.
const CODED: u8 = 0;
const CHANGES: u8 = 1;
const ZEROS: u8 = 2;
const SIGNED_ZEROS: u8 = 3;

impl Form {
    /// Appends the chunk whose first value is number `start`. `base` is ignored unless a delta.
    pub fn encode(
        self,
        encoder: &dyn Encoder,
        start: u64,
        (values, base): (&[u8], &[u8]),
        out: &mut Vec<u8>,
    ) -> Result<Distortion, EncodeError> {
        if self.is_identity() {
            return encoder.encode(start, values, out);
        }
        let size = self.dtype.size();
        if self.delta {
            out.put_fixed(hash(base));
            out.push(CHANGES);
            if self.can_list() && changes::write(size, values, base, out).is_some() {
                return Ok(Distortion::default());
            }
            out.pop();
        }
        let mut coded = Scratch::new(values.len() / size * self.coded().size());
        match self.subtract(values, base, &mut coded) {
            Some(zeros) => {
                out.push(if zeros.signed { SIGNED_ZEROS } else { ZEROS });
                zeros.write(out)?;
            }
            None => out.extend(self.delta.then_some(CODED)),
        }
        let distortion = encoder.encode(start, &coded, out)?;
        if !(self.relative && self.delta && distortion.signal > 0.0) {
            return Ok(distortion);
        }
        // The values' error is the same share of them as the ratios' is.
        let signal = energy(&floats(self.dtype, values));
        Ok(Distortion { signal, noise: signal * distortion.noise / distortion.signal })
    }

    /// Decodes a chunk that is no delta.
    pub fn decode(
        self,
        decoder: &dyn Decoder,
        start: u64,
        chunk: &[u8],
        out: Output<'_>,
    ) -> Result<()> {
        if self.is_identity() {
            return decoder.decode(start, chunk, out);
        }
        let mut coded = Scratch::new(out.bytes.len() / self.dtype.size() * self.coded().size());
        decoder.decode(start, chunk, Output::cached(&mut coded))?;
        self.add(&coded, &[], None, out.bytes);
        Ok(())
    }

    fn can_list(self) -> bool {
        !self.lossy && self.dtype.size() <= changes::WIDEST
    }
}

/// A delta's chunk, from untrusted bytes.
pub(crate) struct Chunk<'a> {
    pub base_hash: u64,
    form: Form,
    kind: u8,
    rest: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// In a `bare` stream, the codec's bytes follow the hash at once.
    pub fn open(form: Form, bare: bool, bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (base_hash, kind) = (reader.fixed()?, if bare { CODED } else { reader.fixed()? });
        let suits = match kind {
            CODED => true,
            CHANGES => form.can_list(),
            ZEROS | SIGNED_ZEROS => form.dtype.is_float() && !form.relative,
            _ => false,
        };
        require(suits, "a delta's chunk has a form that is unknown or does not suit it")?;
        Ok(Self { base_hash, form, kind, rest: reader.0 })
    }

    /// The changes among its `len` values, if it is a list of them.
    pub fn changes(&self, len: usize) -> Result<Option<Vec<Change>>> {
        (self.kind == CHANGES).then(|| changes::read(Reader(self.rest), len)).transpose()
    }

    /// Decodes it, the first value being number `start`. `base` is as long as `out`.
    pub fn restore(
        &self,
        decoder: &dyn Decoder,
        start: u64,
        base: &[u8],
        out: &mut [u8],
    ) -> Result<()> {
        let (form, size) = (self.form, self.form.dtype.size());
        let (len, mut reader) = (out.len() / size, Reader(self.rest));
        if let Some(changes) = self.changes(len)? {
            out.copy_from_slice(base);
            changes::apply(&changes, size, out);
            return Ok(());
        }
        let zeros =
            (self.kind != CODED).then(|| Zeros::read(&mut reader, len, self.kind == SIGNED_ZEROS));
        let (zeros, mut coded) = (zeros.transpose()?, Scratch::new(len * form.coded().size()));
        decoder.decode(start, reader.0, Output::cached(&mut coded))?;
        form.add(&coded, base, zeros.as_ref(), out);
        Ok(())
    }
}
