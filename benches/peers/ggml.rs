//! ggml's quantizers, loaded from `libggml-base`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;

use libloading::Library;

/// `struct ggml_type_traits` in `ggml.h`, as far as it is used.
#[repr(C)]
struct Traits {
    name: *const c_char,
    block_len: i64,
    interleave: i64,
    block_bytes: usize,
    is_quantized: bool,
    to_float: Option<Dequantize>,
}

type Dequantize = unsafe extern "C" fn(*const c_void, *mut f32, i64);
type Quantize =
    unsafe extern "C" fn(c_int, *const f32, *mut c_void, i64, i64, i64, *const f32) -> usize;

/// `enum ggml_type`: every quantized type that needs no importance matrix and no search tables.
/// Those with tables (IQ1 to IQ3) are the slowest both ways.
const TYPES: [c_int; 15] = [2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 20, 23, 34, 35, 39];
/// Values in a row. Every length here is a multiple of it.
const ROW: usize = 4096;

pub struct Type {
    pub name: String,
    id: c_int,
    row_bytes: usize,
    quantize: Quantize,
    dequantize: Dequantize,
}

/// The types of the build at `path`, named after that file.
pub fn load(path: &Path) -> Result<Vec<Type>, libloading::Error> {
    let build = path.file_stem().unwrap_or_default().display();
    // SAFETY: the signatures are those of `ggml.h`, and the library is never unloaded.
    unsafe {
        let library = Box::leak(Box::new(Library::new(path)?));
        let quantize = *library.get::<Quantize>("ggml_quantize_chunk")?;
        let traits = library
            .get::<unsafe extern "C" fn(c_int) -> &'static Traits>("ggml_get_type_traits")?;
        let describe = |id| {
            let traits = traits(id);
            let name = format!(
                "ggml {} ({build})",
                CStr::from_ptr(traits.name).to_string_lossy().to_uppercase()
            );
            let row_bytes = ROW / traits.block_len as usize * traits.block_bytes;
            Some(Type { name, id, row_bytes, quantize, dequantize: traits.to_float? })
        };
        Ok(TYPES.into_iter().filter_map(describe).collect())
    }
}

impl Type {
    pub fn encode(&self, values: &[f32], out: &mut Vec<u8>) {
        let rows = values.len() / ROW;
        out.resize(rows * self.row_bytes, 0);
        // SAFETY: both buffers hold `rows` rows.
        unsafe {
            (self.quantize)(
                self.id,
                values.as_ptr(),
                out.as_mut_ptr().cast(),
                0,
                rows as i64,
                ROW as i64,
                std::ptr::null(),
            );
        }
    }

    pub fn decode(&self, bytes: &[u8], out: &mut [f32]) {
        assert_eq!(bytes.len() / self.row_bytes * ROW, out.len());
        // SAFETY: both buffers hold the same rows.
        unsafe { (self.dequantize)(bytes.as_ptr().cast(), out.as_mut_ptr(), out.len() as i64) }
    }
}
