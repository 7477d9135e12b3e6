//! `dusq bench`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Context, text};
use crate::cli::measure::{self, fill_pass, read_pass};
use crate::common::source::Memory;
use crate::tensor::CHUNK_LEN;
use crate::tensor::manifest::{FileKind, Part, bits_per_weight};
use crate::threads::parallel;
use crate::{Archive, Checkpoint, Dtype, Error, Options, Result, SimdLevel};

/// Each figure is the median of the runs that fit in this time.
const BUDGET: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Weights to measure on [default: a Laplacian source, in f32]
    checkpoint: Option<PathBuf>,
    /// How much of them to hold in memory. Less than the cache holds gives higher speeds
    #[arg(long, value_name = "MB", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    megabytes: u32,
}

#[derive(serde::Serialize)]
struct Results {
    simd: String,
    threads: usize,
    weights: u64,
    bytes: u64,
    /// All speeds are in weights a second.
    read_speed: f64,
    fill_speed: f64,
    codecs: Vec<Row>,
}

#[derive(serde::Serialize)]
struct Row {
    name: &'static str,
    bits_per_weight: f64,
    /// Over the quantized tensors.
    sqnr_db: Option<f64>,
    encode_speed: f64,
    decode_speed: f64,
}

/// Tensors, each with its file's path, and their bytes one after the other.
type Weights = (Vec<(Vec<u8>, Part)>, Vec<u8>);

pub(super) fn run(args: Args, context: &Context) -> Result<String> {
    let room = u64::from(args.megabytes) * 1_000_000;
    let (tensors, bytes) = match &args.checkpoint {
        Some(path) => first_weights(&Checkpoint::open(path)?, room)?,
        None => built_in(room),
    };
    let (mut checkpoint, mut rest) = (Checkpoint::default(), &bytes[..]);
    for (path, part) in tensors {
        let values =
            rest.split_off(..part.size() as usize).expect("the bytes of every tensor were read");
        checkpoint.add_file(
            path,
            FileKind::Safetensors,
            String::new(),
            [(part, Arc::new(Memory(values)) as _)],
        );
    }
    let results = measure_all(&checkpoint, &bytes, context)?;
    context.render(&results, describe)
}

fn built_in(room: u64) -> Weights {
    const COLUMNS: u64 = 4096;
    let part = Part::tensor("source".into(), Dtype::F32, vec![room / 4 / COLUMNS, COLUMNS]);
    let values = measure::laplacian(part.len() as usize, 0.02, 1);
    (vec![(Vec::new(), part)], bytemuck::cast_slice(&values).to_vec())
}

/// The float tensors that fit in `room` bytes, and the first rows of the one that does not.
fn first_weights(checkpoint: &Checkpoint<'_>, room: u64) -> Result<Weights> {
    let (mut tensors, mut bytes) = (Vec::new(), Vec::new());
    for (id, file, part) in checkpoint.manifest.tensors() {
        let Some(&rows) = part.shape.first().filter(|_| part.dtype.is_float() && part.len() > 0)
        else {
            continue;
        };
        let mut part = part.clone();
        part.shape[0] = rows.min((room - bytes.len() as u64) / (part.size() / rows));
        let step = CHUNK_LEN * part.dtype.size();
        for start in (0..part.size()).step_by(step) {
            bytes.extend_from_slice(
                &checkpoint.sources[id].read(start..part.size().min(start + step as u64))?,
            );
        }
        let is_cut = part.shape[0] < rows;
        tensors.push((file.path.clone(), part));
        if is_cut {
            break;
        }
    }
    if bytes.is_empty() {
        return Err(Error::InvalidArgument(
            "the checkpoint has no float weights that fit in --megabytes".into(),
        ));
    }
    Ok((tensors, bytes))
}

fn measure_all(checkpoint: &Checkpoint<'_>, bytes: &[u8], context: &Context) -> Result<Results> {
    let weights: u64 = checkpoint.manifest.parts.iter().map(Part::len).sum();
    let speed = |work: &mut dyn FnMut() -> Result<()>| {
        let mut outcome = work();
        let seconds = measure::seconds(BUDGET, || outcome = work());
        outcome.map(|()| weights as f64 / seconds)
    };
    let (mut out, mut encoded, mut codecs) = (bytes.to_vec(), Vec::new(), Vec::new());
    let read_speed = weights as f64 / measure::seconds(BUDGET, || read_pass(bytes));
    let fill_speed = weights as f64 / measure::seconds(BUDGET, || fill_pass(&mut out));
    for (name, options) in measure::settings() {
        let options = Options { progress: context.progress.clone(), ..options };
        let encode_speed = speed(&mut || checkpoint.encode_into(&options, &mut encoded).map(drop))?;
        let decode_speed = speed(&mut || decode_all(&encoded, &mut out))?;
        let comparison =
            crate::compare(checkpoint, &Archive::from_bytes(&encoded)?.into(), &context.progress)?;
        codecs.push(Row {
            name,
            bits_per_weight: bits_per_weight(encoded.len() as u64, weights),
            sqnr_db: comparison.changed.sqnr_db,
            encode_speed,
            decode_speed,
        });
    }
    let (simd, threads) = (SimdLevel::current()?.to_string(), rayon::current_num_threads());
    Ok(Results {
        simd,
        threads,
        weights,
        bytes: bytes.len() as u64,
        read_speed,
        fill_speed,
        codecs,
    })
}

fn decode_all(encoded: &[u8], mut out: &mut [u8]) -> Result<()> {
    let archive = Archive::from_bytes(encoded)?;
    let tasks = archive.tensors().map(|tensor| {
        let size = tensor.elements() as usize * tensor.dtype().size();
        (tensor, out.split_off_mut(..size).expect("the buffer is as large as the tensors"))
    });
    parallel::map(tasks.collect(), |(tensor, out)| {
        tensor.decode_bytes_into(0..tensor.rows(), tensor.dtype(), out)
    })
    .map(drop)
}

fn describe(results: &Results) -> String {
    let millions = |speed: f64| format!("{:.0}", speed / 1e6);
    let limit = [
        "plain read, plain fill",
        "",
        "",
        &millions(results.read_speed),
        &millions(results.fill_speed),
    ]
    .map(String::from);
    let rows = results.codecs.iter().map(|row| {
        let sqnr = row.sqnr_db.map_or("exact".into(), |sqnr| format!("{sqnr:.2}"));
        vec![
            row.name.into(),
            format!("{:.3}", row.bits_per_weight),
            sqnr,
            millions(row.encode_speed),
            millions(row.decode_speed),
        ]
    });
    format!(
        "{} of weights in memory, {}, {}. Speeds are in millions of weights a second.\n\n{}",
        text::size(results.bytes),
        results.simd,
        text::count(results.threads, "thread"),
        text::table(
            &["", "bits/weight", "SQNR (dB)", "encode", "decode"],
            1,
            std::iter::once(limit.to_vec()).chain(rows)
        ),
    )
}
