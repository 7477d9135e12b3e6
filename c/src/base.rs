//! The base of a delta.

use std::ffi::{c_char, c_void};

use decoder::{Checkpoint, Result};

use crate::open::Archive;
use crate::status::{Status, guard};
use crate::{array, dtype, given, text};

/// If the archive is a delta, the file name that its base had, which is untrusted. Otherwise null.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_base_name(archive: Option<&Archive>) -> *const c_char {
    let name = archive.and_then(|archive| archive.base_name.as_ref());
    name.map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Gives a delta its base, which must have its own base already if it is a delta too. This takes
/// `base` over even if it fails, so do not use or close it afterwards. Each chunk is checked against
/// the base as it is decoded.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_set_base(
    archive: Option<&mut Archive>,
    base: Option<Box<Archive>>,
) -> Status {
    guard(|| {
        let (handle, mut base) = (given(archive)?, given(base)?);
        handle.callbacks.append(&mut base.callbacks);
        handle.archive.set_base(base.archive.into());
        Ok(())
    })
}

/// A tensor of a base that the caller has in memory.
#[repr(C)]
pub struct BaseTensor {
    /// Its name in the base.
    pub name: *const c_char,
    /// Such as "BF16".
    pub dtype: *const c_char,
    /// Its dimensions.
    pub shape: *const u64,
    /// How many there are.
    pub rank: usize,
    /// Little-endian, in row-major order. They must stay as they are until the archive is closed.
    pub values: *const c_void,
    /// Their size in bytes.
    pub len: usize,
}

/// Gives a delta its base as tensors, such as those of a safetensors file that is mapped already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_set_base_tensors(
    archive: Option<&mut Archive>,
    tensors: *const BaseTensor,
    count: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller's pointers are valid, and the values last as long as the archive.
        let tensors = unsafe {
            array(tensors, count)?.iter().map(|tensor| {
                let shape = array(tensor.shape, tensor.rank)?.to_vec();
                let values = array(tensor.values.cast(), tensor.len)?;
                Ok((text(tensor.name)?.to_owned(), dtype(tensor.dtype)?, shape, values))
            })
        };
        let base = Checkpoint::from_arrays(tensors.collect::<Result<Vec<_>>>()?)?;
        given(archive).map(|handle| handle.archive.set_base(base))
    })
}
