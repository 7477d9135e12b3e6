//! Opens an archive, and decodes a few rows of each matrix as bf16, from several threads.
//!
//!     cargo run --release --example rows -- ARCHIVE

use dusq::{Archive, bf16};
use rayon::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let archive = Archive::open(std::env::args_os().nth(1).ok_or("usage: rows ARCHIVE")?)?;
    let matrices =
        archive.tensors().filter(|tensor| tensor.dtype().is_float() && tensor.shape().len() == 2);
    matrices.par_bridge().try_for_each(|tensor| {
        let rows = 0..tensor.rows().min(4);
        let mut buffer = vec![bf16::ZERO; (rows.end * tensor.shape()[1]) as usize];
        tensor.decode_rows_into(rows, &mut buffer)?;
        println!("{:?} starts with {:?}", tensor.name(), &buffer[..buffer.len().min(3)]);
        Ok::<_, dusq::Error>(())
    })?;
    Ok(())
}
