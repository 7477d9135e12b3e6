//! Encoding chunks in parallel and writing them in order, in bounded memory.
//!
//! Items are fitted a batch at a time. Their chunks are then encoded in waves, each while the one
//! before it is written. The archive does not depend on where batches and waves end.

use std::cell::Cell;

use super::damage::BulkSample;
use super::schedule::Schedule;
use crate::archive::{Stream, Writer, checksum};
use crate::codec::{Distortion, EncodeError, Encoder, fitting};
use crate::plan::items::{Item, KEPT_DECODED, View};
use crate::plan::{Choice, Plan};
use crate::tensor::CHUNK_LEN;
use crate::threads::parallel;
use crate::{Codec, Progress, Result};

/// A batch ends at this many items, which bounds the encoders' memory, or at this many bytes, so
/// that what was read or decoded while fitting is still in memory for encoding.
const BATCH_ITEMS: usize = 256;
const BATCH_BYTES: u64 = 512 << 20;
/// A wave ends at this many values for each thread, or when its output could reach this many bytes.
const WAVE_VALUES: u64 = 16 * CHUNK_LEN as u64;
const WAVE_BYTES: u64 = 48 << 20;
const SPARE_BYTES: usize = 8 << 20;

thread_local! {
    /// Chunk buffers kept between calls, whose pages need no faulting in.
    static SPARE: Cell<Vec<Vec<u8>>> = const { Cell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Written {
    pub streams: Vec<Stream>,
    /// Each item's number among the streams.
    pub places: Vec<usize>,
    pub distortion: Distortion,
    /// The item whose bulk has the lowest estimated SQNR, and that SQNR.
    pub worst: Option<(usize, f64)>,
}

pub(super) fn run<'a>(
    items: &'a [Item<'a>],
    plan: &'a Plan<'a>,
    mut schedule: Schedule<'_>,
    writer: &mut Writer<'_>,
    progress: &'a Progress,
) -> Result<Written> {
    progress.start(items.iter().map(|item| item.layout.size()).sum());
    let written = Written { places: vec![0; items.len()], ..Written::default() };
    let mut pipeline = Pipeline { items, plan, progress, spare: SPARE.take() };
    let mut output = Output { writer, written, open: None, unfit: Vec::new() };
    while let Some((ids, level)) =
        schedule.next(output.written.streams.iter().map(Stream::stored_bytes).sum())
    {
        pipeline.encode(ids, &|id| plan.choice(id, level), &mut output)?;

        // NaN can turn up in a tensor's last chunk, so unfit items go at the end, whenever found.
        let mut unfit = std::mem::take(&mut output.unfit);
        unfit.sort_unstable();
        pipeline.encode(unfit, &|id| Ok(plan.exact_choice(id)), &mut output)?;
    }
    debug_assert!(output.unfit.is_empty(), "the lossless codec takes any values");

    let mut kept = 0;
    pipeline.spare.retain(|buffer| {
        kept += buffer.capacity();
        kept <= SPARE_BYTES
    });
    SPARE.set(pipeline.spare);
    Ok(output.written)
}

/// An item with its fitted encoder.
struct Job<'a> {
    id: usize,
    item: &'a Item<'a>,
    view: View<'a>,
    codec: Codec,
    encoder: Box<dyn Encoder>,
    /// For a lossy delta, the tensor's energy, against which its error is reported.
    signal: Option<f64>,
    bulk: Option<BulkSample>,
    is_moment: bool,
}

struct Chunk<'a> {
    job: &'a Job<'a>,
    index: usize,
    bytes: Vec<u8>,
    /// Its checksum and error, once encoded; `None` if the codec found the values unfit.
    outcome: Option<(u32, Distortion)>,
}

struct Pipeline<'a> {
    items: &'a [Item<'a>],
    plan: &'a Plan<'a>,
    progress: &'a Progress,
    spare: Vec<Vec<u8>>,
}

impl<'a> Pipeline<'a> {
    fn encode(
        &mut self,
        ids: Vec<usize>,
        choice: &(dyn Fn(usize) -> Result<Choice> + Sync),
        output: &mut Output<'_, '_>,
    ) -> Result<()> {
        let is_decoded = self.items.iter().any(|item| item.is_decoded);
        let room = if is_decoded { KEPT_DECODED as u64 / 2 } else { BATCH_BYTES };
        let mut ids = ids.into_iter().peekable();
        while ids.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(id) = ids.next_if(|_| batch.len() < BATCH_ITEMS && bytes < room) {
                bytes += self.items[id].layout.size();
                batch.push(id);
            }
            let mut jobs = Vec::with_capacity(batch.len());
            let fit = |id| Ok((id, fitting(self.fit(id, choice(id)?))?));
            for (id, job) in parallel::map(batch, fit)? {
                match job {
                    Some(job) => jobs.push(job),
                    None => output.unfit.push(id),
                }
            }
            self.encode_batch(&jobs, output)?;
        }
        Ok(())
    }

    fn fit(&self, id: usize, choice: Choice) -> Result<Job<'a>, EncodeError> {
        self.progress.check()?;
        let (item, codec) = (&self.items[id], choice.method.codec());
        let view = item.view(codec, choice.delta);
        let encoder = choice.method.fit(&view.input(self.progress))?;
        if encoder.is_exact() && item.layout.dtype == crate::Dtype::F64 {
            // The codec saw the values rounded to f32, and that would be the only loss.
            return Err(EncodeError::Unfit);
        }
        let power = (choice.delta && codec.is_lossy())
            .then(|| item.power(false, self.progress))
            .transpose()?;
        // An array in memory has no name to report, and is coded too fast for a sample to be cheap.
        let is_moment = self.plan.is_moment(id);
        let is_reported = !item.part().name.is_empty() && !is_moment;
        let bulk = (is_reported && codec.is_lossy())
            .then(|| BulkSample::new(item, &choice, self.progress));
        Ok(Job {
            bulk: bulk.transpose()?,
            is_moment,
            id,
            item,
            view,
            codec,
            encoder,
            signal: power.map(|power| power * item.layout.len as f64),
        })
    }

    fn encode_batch(&mut self, jobs: &[Job<'_>], output: &mut Output<'_, '_>) -> Result<()> {
        let mut chunks = jobs
            .iter()
            .flat_map(|job| (0..job.item.layout.chunk_count()).map(move |index| (job, index)));
        let (progress, mut encoded) = (self.progress, Vec::<Chunk<'_>>::new());
        loop {
            let (mut wave, mut values, mut bytes) = (Vec::new(), 0, 0);
            for (job, index) in chunks.by_ref() {
                let chunk = job.item.layout.chunk(index);
                let len = chunk.end - chunk.start;
                values += len;
                bytes += job.codec.likely_bytes(len, job.item.layout.dtype);
                wave.push(Chunk {
                    job,
                    index,
                    bytes: self.spare.pop().unwrap_or_default(),
                    outcome: None,
                });
                // Asking for the threads starts them, which a small array should not pay for.
                if bytes >= WAVE_BYTES || values >= CHUNK_LEN as u64 && values >= wave_values() {
                    break;
                }
            }
            let (first, last) = (encoded.is_empty(), wave.is_empty());
            let mut write = || encoded.iter().try_for_each(|chunk| output.write(chunk));
            let encode = || parallel::map(wave, |chunk| chunk.encode(progress));
            let (written, next) =
                if first || last { (write(), encode()) } else { parallel::join(write, encode) };
            written?;
            self.spare.extend(
                std::mem::replace(&mut encoded, next?).into_iter().map(|chunk| chunk.bytes),
            );
            if last {
                return Ok(());
            }
        }
    }
}

/// One thread waits for no other, so it writes each chunk while that is still in the cache.
fn wave_values() -> u64 {
    match parallel::thread_count() {
        1 => CHUNK_LEN as u64,
        threads => WAVE_VALUES * threads as u64,
    }
}

impl Chunk<'_> {
    fn encode(mut self, progress: &Progress) -> Result<Self> {
        let Job { item, view, encoder, .. } = self.job;
        let range = item.layout.chunk(self.index);
        self.bytes.clear();
        let distortion = fitting(view.encode(&**encoder, range.clone(), &mut self.bytes))?;
        self.outcome = distortion.map(|distortion| (checksum(&self.bytes), distortion));
        progress.advance((range.end - range.start) * item.layout.dtype.size() as u64).map(|()| self)
    }
}

/// Takes chunks in order and makes streams of them.
struct Output<'a, 'w> {
    writer: &'a mut Writer<'w>,
    written: Written,
    /// The stream being written; `None` while the chunks of an unfit item pass.
    open: Option<(Stream, Distortion)>,
    unfit: Vec<usize>,
}

impl Output<'_, '_> {
    fn write(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        let job = chunk.job;
        let layout = job.item.layout;
        if chunk.index == 0 {
            let head = job.encoder.head();
            let head = self.writer.append(&head, checksum(&head))?;
            let base = job.view.base().map(|base| base.part.name.clone());
            let chunks = Vec::with_capacity(layout.chunk_count());
            self.open =
                Some((Stream::new(layout, job.codec, base, head, chunks), Distortion::default()));
        }
        let Some((mut stream, mut total)) = self.open.take() else { return Ok(()) };
        let Some((checksum, distortion)) = chunk.outcome else {
            self.unfit.push(job.id);
            return self.writer.retract(stream.head);
        };
        stream.chunks.push(self.writer.append(&chunk.bytes, checksum)?);
        total += distortion;
        if stream.chunks.len() < layout.chunk_count() {
            self.open = Some((stream, total));
            return Ok(());
        }
        if !job.is_moment {
            self.written.distortion +=
                Distortion { signal: job.signal.unwrap_or(total.signal), ..total };
        }
        if let Some(sqnr) =
            job.bulk.as_ref().and_then(|bulk| bulk.sqnr(total.noise / layout.len as f64))
            && self.written.worst.is_none_or(|(_, worst)| sqnr < worst)
        {
            self.written.worst = Some((job.id, sqnr));
        }
        self.written.places[job.id] = self.written.streams.len();
        self.written.streams.push(stream);
        Ok(())
    }
}
