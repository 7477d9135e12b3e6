//! Small models to compress, and what comes back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use dusq::{Archive, Checkpoint, Codec, Options, Report, bf16};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::TempDir;

pub fn gaussian(len: usize, deviation: f32, seed: u64) -> Vec<f32> {
    let normal = StdRng::seed_from_u64(seed).sample_iter::<f32, _>(rand_distr::StandardNormal);
    normal.take(len).map(|value| value * deviation).collect()
}

pub fn power(values: impl IntoIterator<Item = f32>) -> f64 {
    let squares: Vec<_> = values.into_iter().map(|value| f64::from(value).powi(2)).collect();
    squares.iter().sum::<f64>() / squares.len() as f64
}

#[derive(Clone, Default)]
pub struct Model {
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    pub bf16: bool,
}

impl Model {
    /// Two blocks, with a tied embedding.
    pub fn transformer() -> Self {
        let mut model = Self::default().weight("embed_tokens.weight", &[4096, 64]);
        for block in 0..2 {
            let name = |layer| format!("layers.{block}.{layer}.weight");
            for layer in ["attn.q_proj", "attn.k_proj", "attn.v_proj", "attn.o_proj"] {
                model = model.weight(&name(layer), &[128, 128]);
            }
            model = model.weight(&name("mlp.up_proj"), &[512, 128]);
            model = model.weight(&name("mlp.down_proj"), &[128, 512]).weight(&name("norm"), &[128]);
        }
        model.with("norm.weight", &[64], vec![20.0; 64])
    }

    pub fn with(mut self, name: &str, shape: &[usize], values: Vec<f32>) -> Self {
        self.tensors.insert(name.to_owned(), (shape.to_vec(), values));
        self
    }

    pub fn weight(self, name: &str, shape: &[usize]) -> Self {
        let values = gaussian(shape.iter().product(), 0.02, self.tensors.len() as u64);
        self.with(name, shape, values)
    }

    pub fn values(&mut self, name: &str) -> &mut [f32] {
        &mut self.tensors.get_mut(name).unwrap().1
    }

    pub fn in_bf16(mut self) -> Self {
        let values = self.tensors.values_mut().flat_map(|(_, values)| values);
        values.for_each(|value| *value = bf16::from_f32(*value).to_f32());
        Self { bf16: true, ..self }
    }

    pub fn save(&self, path: PathBuf) -> PathBuf {
        let (dtype, skipped) = if self.bf16 { (Dtype::BF16, 2) } else { (Dtype::F32, 0) };
        let bytes = |values: &[f32]| -> Vec<u8> {
            values.iter().flat_map(|value| value.to_le_bytes().into_iter().skip(skipped)).collect()
        };
        let all: Vec<_> = self.tensors.values().map(|(_, values)| bytes(values)).collect();
        let views = self.tensors.iter().zip(&all).map(|((name, (shape, _)), bytes)| {
            (name, TensorView::new(dtype, shape.clone(), bytes).unwrap())
        });
        safetensors::serialize_to_file(views, None, &path).unwrap();
        path
    }

    pub fn try_compress(&self, options: &Options) -> dusq::Result<Compressed> {
        let folder = TempDir::new().unwrap();
        let mut bytes = Vec::new();
        let report = Checkpoint::open(self.save(folder.path().join("model.safetensors")))?
            .encode_into(options, &mut bytes)?;
        Ok(Compressed { model: self.clone(), report, bytes, base: options.base.first().cloned() })
    }

    pub fn compress(&self, options: &Options) -> Compressed {
        self.try_compress(options).unwrap()
    }

    pub fn refusal(&self, options: &Options) -> String {
        self.try_compress(options).err().expect("the options were accepted").to_string()
    }
}

pub struct Compressed {
    model: Model,
    pub report: Report,
    pub bytes: Vec<u8>,
    base: Option<PathBuf>,
}

impl Compressed {
    fn archive(&self) -> Archive<'_> {
        let archive = Archive::from_bytes(&self.bytes).unwrap();
        match self.base.as_deref().map(Path::new) {
            Some(base) => archive.with_base(Checkpoint::open(base).unwrap()),
            None => archive,
        }
    }

    pub fn codec(&self, name: &str) -> Codec {
        self.archive().tensor(name).unwrap().codec()
    }

    pub fn is_delta(&self, name: &str) -> bool {
        self.archive().tensor(name).unwrap().is_delta()
    }

    pub fn bits(&self, name: &str) -> f64 {
        let stored = self.archive().tensor(name).unwrap().stored_bytes();
        8.0 * stored as f64 / self.model.tensors[name].1.len() as f64
    }

    pub fn values(&self, name: &str) -> Vec<f32> {
        self.archive().tensor(name).unwrap().decode().unwrap()
    }

    pub fn is_exact(&self, name: &str) -> bool {
        let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        bits(&self.values(name)) == bits(&self.model.tensors[name].1)
    }

    /// The mean squared error of the values whose index passes `among`.
    pub fn noise_among(&self, name: &str, among: impl Fn(usize) -> bool) -> f64 {
        let pairs = self.values(name).into_iter().zip(&self.model.tensors[name].1).enumerate();
        power(pairs.filter(|(at, _)| among(*at)).map(|(_, (restored, value))| restored - value))
    }

    pub fn sqnr(&self, name: &str) -> f64 {
        let signal = power(self.model.tensors[name].1.iter().copied());
        10.0 * (signal / self.noise_among(name, |_| true)).log10()
    }
}

pub fn bits(bits: f64) -> Options {
    Options { bits: Some(bits), ..Options::default() }
}

#[track_caller]
pub fn assert_within(value: f64, range: std::ops::RangeInclusive<f64>) {
    assert!(range.contains(&value), "{value} is not in {range:?}");
}

#[track_caller]
pub fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}
