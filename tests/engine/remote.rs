//! Archives over a reader: how many requests they make, and what a failing store does to them.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::time::Duration;

use dusq::{Archive, Checkpoint, Dtype, Error, Limits, Options, Progress, Tensor};

use crate::common::{TestTensor, tensor_bytes};

/// About 12 MB: a tensor of many chunks, its twin, and 60 of one chunk.
static STORED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let large = TestTensor::weights("large", Dtype::BF16, &[4000, 1000], 1);
    let mut tensors = vec![large.clone(), TestTensor { name: "twin".into(), ..large }];
    let small =
        |at: u64| TestTensor::weights(&format!("small.{at}"), Dtype::BF16, &[300, 600], at + 2);
    tensors.extend((0..60).map(small));
    let tensors = tensors.iter().map(|TestTensor { name, dtype, shape, bytes }| {
        (name.clone(), *dtype, shape.iter().map(|&size| size as u64).collect(), &bytes[..])
    });
    let (mut archive, options) = (Vec::new(), Options { no_trellis: true, ..Options::default() });
    Checkpoint::from_tensors(tensors, None).unwrap().encode_into(&options, &mut archive).unwrap();
    archive
});

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Range<u64>>>>);

impl Log {
    /// `after` may delay, fail or change each read.
    fn open(
        &self,
        after: impl Fn(&mut [u8]) -> io::Result<()> + Send + Sync + 'static,
    ) -> Archive<'static> {
        let log = self.clone();
        let read_at = move |offset: u64, out: &mut [u8]| {
            log.0.lock().unwrap().push(offset..offset + out.len() as u64);
            out.copy_from_slice(&STORED[offset as usize..][..out.len()]);
            after(out)
        };
        Archive::from_reader(STORED.len() as u64, read_at, &Limits::default()).unwrap()
    }

    fn take(&self) -> Vec<Range<u64>> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn bytes(requests: &[Range<u64>]) -> u64 {
    requests.iter().map(|range| range.end - range.start).sum()
}

fn is_right(tensor: Tensor<'_>) -> bool {
    let local = Archive::from_bytes(&*STORED).unwrap();
    tensor_bytes(tensor).unwrap() == tensor_bytes(local.tensor(tensor.name()).unwrap()).unwrap()
}

#[test]
fn a_tensor_takes_three_requests_and_little_more_than_its_bytes() {
    for name in ["large", "small.7"] {
        let log = Log::default();
        let archive = log.open(|_| Ok(()));
        let tensor = archive.tensor(name).unwrap();
        assert!(is_right(tensor));
        let requests = log.take();
        assert_eq!(requests.len(), 3);
        assert!(bytes(&requests) < tensor.stored_bytes() + 20_000);
    }
}

#[test]
fn rows_fetch_the_ranges_that_they_name_and_nothing_twice() {
    let log = Log::default();
    let archive = log.open(|_| Ok(()));
    let (tensor, mut rows) = (archive.tensor("large").unwrap(), vec![0.0_f32; 10_000]);
    log.take();
    tensor.decode_rows_into(2000..2010, &mut rows).unwrap();
    let requests = log.take();
    assert_eq!(requests, tensor.stored_ranges(2000..2010));
    assert!(requests.len() == 2 && bytes(&requests) < tensor.stored_bytes() / 10);
    tensor.decode_rows_into(2010..2020, &mut rows).unwrap();
    assert_eq!(log.take(), []);
}

#[test]
fn a_prefetched_tensor_takes_one_request_for_many_calls() {
    let log = Log::default();
    let archive = log.open(|_| Ok(()));
    let (tensor, mut rows) = (archive.tensor("large").unwrap(), vec![0.0_f32; 500_000]);
    log.take();
    let _ahead = archive.prefetch([(tensor, 0..u64::MAX)]);
    for first in (0..4000).step_by(500) {
        tensor.decode_rows_into(first..first + 500, &mut rows).unwrap();
    }
    assert_eq!(log.take(), tensor.stored_ranges(0..4000));
}

#[test]
fn a_model_is_fetched_once_in_large_ranges_in_any_order() {
    let log = Log::default();
    let archive = log.open(|_| Ok(()));
    let mut tensors: Vec<_> = archive.tensors().collect();
    for _ in 0..2 {
        log.take();
        let _ahead = archive.prefetch(tensors.iter().map(|&tensor| (tensor, 0..tensor.rows())));
        assert!(tensors.iter().all(|&tensor| is_right(tensor)));
        let requests = log.take();
        assert!((5..=13).contains(&requests.len()), "{requests:?}");
        assert!(bytes(&requests) <= archive.stored_bytes());
        tensors.reverse();
    }
    archive.verify(&Progress::default()).unwrap();
    let requests = log.take();
    assert!(requests.len() <= 13 && bytes(&requests) <= archive.stored_bytes(), "{requests:?}");
}

#[test]
fn requests_run_side_by_side_before_anything_is_decoded() {
    let (state, log) = (Arc::new((Mutex::new(0), Condvar::new())), Log::default());
    let wait_for_eight = |(begun, changed): &(Mutex<usize>, Condvar)| {
        let patience = Duration::from_secs(60);
        let waited = changed.wait_timeout_while(begun.lock().unwrap(), patience, |n| *n < 8);
        !waited.unwrap().1.timed_out()
    };
    let shared = state.clone();
    let archive = log.open(move |out| {
        if out.len() > 100_000 {
            *shared.0.lock().unwrap() += 1;
            shared.1.notify_all();
            wait_for_eight(&shared);
        }
        Ok(())
    });
    let _ahead = archive.prefetch_all();
    assert!(wait_for_eight(&state));
}

#[test]
fn a_store_that_fails_or_changes_is_an_error_until_it_recovers() {
    type Fault = fn(&mut [u8]) -> io::Result<()>;
    let faults: [(Fault, &str); 2] = [
        (|_| Err(io::Error::other("reset")), "cannot read the archive: reset"),
        (
            |out| {
                out.reverse();
                Ok(())
            },
            "damaged archive: a chunk fails its checksum",
        ),
    ];
    for (fault, message) in faults {
        let is_broken = Arc::new(AtomicBool::new(false));
        let shared = is_broken.clone();
        let archive =
            Log::default().open(move |out| if shared.load(Relaxed) { fault(out) } else { Ok(()) });
        is_broken.store(true, Relaxed);
        let tensor = archive.tensor("large").unwrap();
        assert_eq!(tensor_bytes(tensor).unwrap_err().to_string(), message);
        assert_eq!(archive.verify(&Progress::default()).unwrap_err().to_string(), message);
        is_broken.store(false, Relaxed);
        assert!(is_right(tensor));
    }
}

#[test]
fn a_store_of_any_claimed_length_is_refused_quickly() {
    let opened = Archive::from_reader(u64::MAX, |_, _| Ok(()), &Limits::default());
    assert!(matches!(opened, Err(Error::NotAnArchive)));
}
