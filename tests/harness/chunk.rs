//! One head and one chunk, behind the right checksums: the input of a codec's decoder.
//!
//! The chunk is the last of its stream, so it can start anywhere in a tensor, even past 2³².

use dusq::{Archive, Codec, Coder, Dtype, Options};

use super::forge::{CHUNK, Forged, Stream};
use super::samples::{self, FLOATS, Weights};
use super::{blames_the_archive, on_every_level, take};
use crate::reference;

#[derive(Clone, Debug)]
pub struct Case {
    pub codec: Codec,
    pub dtype: Dtype,
    pub rows: u64,
    pub row_len: u64,
    pub head: Vec<u8>,
    pub chunk: Vec<u8>,
}

/// What a target holds fixed, so that all mutations go to the rest.
#[derive(Clone, Copy, Debug)]
pub enum Focus {
    Codec(Codec),
    Coder(Coder),
    /// The rANS that dusq 0.1 wrote.
    TableRans,
    Everything,
}

/// Without this byte after the shape, the tensor is cut down to two chunks, which is much faster.
const FAR: u8 = 0xfa;

impl Case {
    pub fn parse(mut input: &[u8], focus: Focus) -> Self {
        let input = &mut input;
        let [codec, dtype] = take(input).map(usize::from);
        let codec = match focus {
            Focus::Codec(codec) => codec,
            Focus::Coder(_) | Focus::TableRans => [Codec::Uniform, Codec::Codebook][codec % 2],
            Focus::Everything => Codec::ALL[codec % Codec::ALL.len()],
        };
        let dtypes = if codec == Codec::Lossless { Dtype::ALL } else { &FLOATS };
        let dtype = Some(dtypes[dtype % dtypes.len()]).filter(|dtype| dtype.bits() >= 8);
        let mut number = || u64::from(u32::from_le_bytes(take(input)));
        let (rows, row_len) = (number(), number());
        let most = if take(input) == [FAR] { 1 << 33 } else { 2 * CHUNK };
        let row_len = row_len % most + 1;
        let rows = rows % (most / row_len) + 1;
        let head_len = usize::from(u16::from_le_bytes(take(input)));
        let (head, chunk) = input.split_at(head_len.min(input.len()));
        let (dtype, mut head) = (dtype.unwrap_or(Dtype::U8), head.to_vec());
        if let Some(coder) = focus.coder_code() {
            head = plain_head(codec, coder, dtype, head.get(4).is_some_and(|flags| flags & 4 != 0));
        }
        Self { codec, dtype, rows, row_len, head, chunk: chunk.to_vec() }
    }

    /// The inverse of [`Self::parse`].
    pub fn input(&self) -> Vec<u8> {
        let [rows, row_len] = [self.rows, self.row_len].map(|n| (n as u32 - 1).to_le_bytes());
        let far = if self.rows * self.row_len > 2 * CHUNK { FAR } else { 0 };
        let (codes, head_len) = ([self.codec as u8, self.dtype as u8], self.head.len() as u16);
        [&codes[..], &rows, &row_len, &[far], &head_len.to_le_bytes(), &self.head, &self.chunk]
            .concat()
    }

    /// The last chunk of an archive's first stream.
    pub fn of(archive: &[u8]) -> Self {
        let mut stream = Forged::parse(archive).unwrap().streams.swap_remove(0);
        let Stream { codec, dtype, rows, row_len, .. } = stream;
        let (codec, dtype) = (Codec::ALL[usize::from(codec)], Dtype::ALL[usize::from(dtype)]);
        Self { codec, dtype, rows, row_len, chunk: stream.chunks.pop().unwrap(), head: stream.head }
    }

    pub fn archive(&self) -> Vec<u8> {
        let mut stream = Stream::blank(self.codec, self.dtype, self.rows, self.row_len);
        stream.head.clone_from(&self.head);
        stream.chunks.last_mut().unwrap().clone_from(&self.chunk);
        Forged::of(stream).write()
    }

    /// Whether its own head tells the entropy coder no more than [`plain_head`] does.
    fn suits_a_plain_head(&self) -> bool {
        match self.codec {
            Codec::Uniform => matches!(self.head[4..], [flags] if flags < 8),
            Codec::Codebook => self.head.len() <= 2 + 32 * samples::size(self.dtype).min(4),
            _ => false,
        }
    }

    fn values(&self) -> std::ops::Range<u64> {
        let len = self.rows * self.row_len;
        (len - 1) / CHUNK * CHUNK..len
    }

    /// Decodes the chunk into a misaligned buffer that is full of `old`.
    pub fn decode(&self, old: u8) -> dusq::Result<Vec<u8>> {
        let (archive, values) = (Archive::from_bytes(self.archive())?, self.values());
        let mut buffer = vec![old; 1 + values.clone().count() * samples::size(self.dtype)];
        archive.only_tensor()?.decode_bytes_into(values, self.dtype, &mut buffer[1..])?;
        Ok(buffer.split_off(1))
    }

    /// The decoder must give finite values or blame the archive. Returns whether it gave values.
    pub fn check(&self) -> bool {
        // Old contents of all ones are NaN, so any that are left show.
        let decoded = self.decode(0xff);
        match &decoded {
            Ok(_) if self.codec == Codec::Lossless => {}
            Ok(bytes) => assert!(all_finite(bytes, self.dtype), "a value is not finite"),
            Err(error) => assert!(blames_the_archive(error), "{error}"),
        }
        decoded.is_ok()
    }

    /// Values and errors must not depend on the SIMD level or on what the buffer held, and values
    /// must be the reference decoder's. Returns whether there were values.
    pub fn compare(&self) -> bool {
        let decode = |turn: u8| self.decode(0x5b * turn).map_err(|error| error.to_string());
        let Ok(decoded) = on_every_level(decode) else { return false };
        // The reference keeps numbers for every row and column, whether or not the head has any.
        if self.rows + self.row_len > 4 * CHUNK {
            return true;
        }
        let (values, narrowed) = (self.values(), self.codec != Codec::Lossless);
        let seen = if narrowed && self.dtype == Dtype::F64 { Dtype::F32 } else { self.dtype };
        let chunk = reference::Chunk {
            head: &self.head,
            bytes: &self.chunk,
            dtype: seen as u8,
            size: samples::size(seen),
            rows: self.rows as usize,
            row_len: self.row_len as usize,
            start: values.start as usize,
            len: values.count(),
        };
        let expected = reference::values(self.codec as u8, chunk, self.dtype as u8);
        assert!(decoded == expected, "the reference decoder differs");
        true
    }
}

fn all_finite(bytes: &[u8], dtype: Dtype) -> bool {
    // The exponent lies within the top 16 bits of each type.
    let exponent = [0x7f80, 0x7c00, 0x7f80, 0x7ff0][dtype as usize];
    let tops = bytes.as_chunks().0.iter().rev().step_by(samples::size(dtype) / 2);
    tops.map(|top| u16::from_le_bytes(*top)).all(|top| top & exponent != exponent)
}

/// A head that lets every index through to the output, or as many as a codebook can.
fn plain_head(codec: Codec, coder: u8, dtype: Dtype, trellis: bool) -> Vec<u8> {
    if codec == Codec::Uniform {
        return [&1.0_f32.to_le_bytes()[..], &[coder | u8::from(trellis) << 2]].concat();
    }
    let centres: Vec<_> = (0..64_u8).map(f32::from).collect();
    let seen = if dtype == Dtype::F64 { Dtype::F32 } else { dtype };
    [vec![coder, 32], samples::to_bytes(&centres, seen)].concat()
}

/// Sound inputs from the encoder: each setting, on each kind of weights, at each number of lanes.
pub fn seeds(focus: Focus) -> Vec<Vec<u8>> {
    let shapes: [(&[u64], &[Weights]); 8] = [
        (&[19], &[Weights::Plain]),
        (&[301], &[Weights::Plain, Weights::Few, Weights::Sparse]),
        (&[40, 36], &Weights::ALL),
        (&[16, 8, 3, 3], &[Weights::Kernels]),
        (&[65, 65], &[Weights::Plain, Weights::Few, Weights::Grid(false), Weights::Grid(true)]),
        (&[20_001], &[Weights::Sparse]),
        (&[66_001], &[Weights::Sparse]),
        (&[5841, 5, 3, 3], &[Weights::Kernels]),
    ];
    let (mut seeds, mut turn) = (Vec::new(), 0);
    for (_, options) in samples::settings().into_iter().filter(|(_, o)| focus.covers(o)) {
        let others = [Dtype::U8, Dtype::I16, Dtype::I64, Dtype::C128];
        let exact = options.codec == Some(Codec::Lossless);
        for (shape, kinds) in shapes {
            for kind in kinds {
                turn += 1;
                let dtypes = if exact { [FLOATS, others].concat() } else { vec![FLOATS[turn % 4]] };
                // A size is out of reach of the smallest arrays.
                let bits = options.bits.filter(|_| shape.len() > 1);
                let (options, values) =
                    (Options { bits, ..options.clone() }, kind.generate(shape, 1));
                for dtype in dtypes {
                    let archive = samples::encode(&values, dtype, shape, &options);
                    let case = Case::of(&archive);
                    // Exact storage is used where it is smaller.
                    let used = Forged::parse(&archive).unwrap().streams[0].codec;
                    let suits = !matches!(focus, Focus::Coder(_)) || case.suits_a_plain_head();
                    if suits && Some(used) == options.codec.map(|codec| codec as u8) {
                        seeds.push(case.input());
                    }
                }
            }
        }
    }
    seeds.extend(released().filter(|case| focus.covers_released(case)).map(|case| case.input()));
    if focus.covers(&Options::new(Codec::Lossless)) {
        seeds.extend(samples::blocks().iter().map(|(_, archive)| Case::of(archive).input()));
    }
    seeds
}

/// Chunks in the forms that only dusq 0.1 wrote.
fn released() -> impl Iterator<Item = Case> {
    macro_rules! kept {
        ($($name:literal)*) => { [$(&include_bytes!(concat!("../archives/accepted/", $name, ".dusq"))[..]),*] };
    }
    let archives = kept!(
        "uniform" "uniform-step" "uniform-no-trellis" "uniform-scaled-f32-1440"
        "uniform-step-few-f32-4225" "uniform-step-sparse-bf16-283000" "codebook-plain-lloyd"
        "codebook-few-f32-4225" "lossless-few-f32-4225" "lossless-plain-bf16-4225"
        "lossless-plain-bf16-66049" "lossless-sparse-bf16-283000"
    );
    archives.into_iter().map(Case::of)
}

impl Focus {
    /// The format's code for the entropy coder, if it is held fixed.
    fn coder_code(self) -> Option<u8> {
        match self {
            Self::TableRans => Some(0),
            Self::Coder(Coder::Cabac) => Some(1),
            Self::Coder(_) => Some(2),
            Self::Codec(_) | Self::Everything => None,
        }
    }

    fn covers_released(self, case: &Case) -> bool {
        match self {
            Self::Codec(own) => case.codec == own,
            Self::Coder(_) => false,
            Self::TableRans => case.suits_a_plain_head(),
            Self::Everything => true,
        }
    }

    fn covers(self, options: &Options) -> bool {
        let codec = options.codec.unwrap();
        match self {
            Self::Codec(own) => codec == own,
            Self::Coder(own) => {
                matches!(codec, Codec::Uniform | Codec::Codebook)
                    && options.entropy.unwrap_or_default() == own
            }
            Self::TableRans => false,
            Self::Everything => true,
        }
    }
}
