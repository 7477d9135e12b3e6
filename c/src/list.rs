//! What an archive holds, in the forms that C reads.

use std::collections::HashMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use decoder::{Error, Result};

use crate::open::Archive;
use crate::status::{Status, guard};
use crate::{array, given, invalid, text};

/// Untrusted text from an archive. A NUL follows it, and it may hold others.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    /// UTF-8.
    pub chars: *const c_char,
    /// In bytes, without the last NUL.
    pub len: usize,
}

/// A tensor. Its values are in row-major order, and a row is one index of its first dimension.
#[repr(C)]
pub struct Tensor {
    /// Its name, which another file's tensor may share.
    pub name: Text,
    /// The path of its file.
    pub file: Text,
    /// The type that it had, as safetensors names it: "F32", "BF16", "I64" and so on.
    pub dtype: *const c_char,
    /// Its dimensions.
    pub shape: *const u64,
    /// How many there are; 0 for a scalar.
    pub rank: usize,
    /// Their product.
    pub elements: u64,
    /// Its size in bytes, in that type.
    pub size: u64,
    /// Whether it can be decoded as any of "F32", "F16", "BF16" and "F64".
    pub is_float: bool,
    /// Whether it is the transpose of a NumPy array that was saved in Fortran order.
    pub is_transposed: bool,
}

/// A file that can be restored: weights, or a side file such as `config.json`.
#[repr(C)]
pub struct File {
    /// Relative, and checked to stay inside any folder that it is joined to.
    pub path: Text,
    /// In bytes, or UINT64_MAX for an `.npz` that is zipped anew as it is written.
    pub size: u64,
}

/// An entry of a safetensors file's `__metadata__`.
#[repr(C)]
pub struct Note {
    /// Its key.
    pub key: Text,
    /// Its value.
    pub value: Text,
}

/// An array for C, with the strings that it points to.
struct List<T> {
    items: Vec<T>,
    _strings: Strings,
}

#[derive(Default)]
struct Strings(Vec<String>);

impl Strings {
    fn keep(&mut self, text: &str) -> Text {
        self.0.push(format!("{text}\0"));
        Text { chars: self.0[self.0.len() - 1].as_ptr().cast(), len: text.len() }
    }
}

/// Each list is made when it is first asked for.
#[derive(Default)]
pub(crate) struct Contents {
    tensors: OnceLock<List<Tensor>>,
    files: OnceLock<List<File>>,
    notes: OnceLock<List<Note>>,
    /// The numbers of the tensors, by file and name.
    places: OnceLock<HashMap<(String, String), usize>>,
}

fn list<T>(
    kept: &OnceLock<List<T>>,
    make: impl FnOnce(&mut Strings) -> Result<Vec<T>>,
) -> Result<&[T]> {
    if let Some(list) = kept.get() {
        return Ok(&list.items);
    }
    let mut strings = Strings::default();
    let items = make(&mut strings)?;
    Ok(&kept.get_or_init(|| List { items, _strings: strings }).items)
}

fn hand_out<T>(
    list: &[T],
    items: Option<&mut MaybeUninit<*const T>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Result<()> {
    given(items)?.write(list.as_ptr());
    given(count)?.write(list.len());
    Ok(())
}

impl Archive {
    fn tensors(&self) -> Result<&[Tensor]> {
        list(&self.contents.tensors, |strings| {
            let tensors = self.archive.tensors().map(|tensor| Tensor {
                name: strings.keep(tensor.name()),
                file: strings.keep(&tensor.file()),
                dtype: strings.keep(tensor.dtype().name()).chars,
                shape: tensor.shape().as_ptr(),
                rank: tensor.shape().len(),
                elements: tensor.elements(),
                size: tensor.elements() * tensor.dtype().bits() / 8,
                is_float: tensor.dtype().is_float(),
                is_transposed: tensor.is_transposed(),
            });
            Ok(tensors.collect())
        })
    }

    /// The library's own view of a tensor that this archive listed.
    pub(crate) unsafe fn tensor(&self, listed: &Tensor) -> Result<decoder::Tensor<'_>> {
        // SAFETY: the caller got it from an archive that is still open.
        unsafe { self.archive.tensor_in(listed.file.as_str()?, listed.name.as_str()?) }
    }
}

impl Text {
    pub(crate) unsafe fn as_str(&self) -> Result<&str> {
        // SAFETY: the caller's pointer is valid for that length.
        str::from_utf8(unsafe { array(self.chars.cast(), self.len) }?)
            .map_err(|_| invalid("a name is not UTF-8"))
    }
}

/// Lists the tensors, in the order of their files.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_tensors(
    archive: Option<&Archive>,
    tensors: Option<&mut MaybeUninit<*const Tensor>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| hand_out(given(archive)?.tensors()?, tensors, count))
}

/// Finds a listed tensor by name. `file` may be null, unless several files have that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dusq_find(
    archive: Option<&Archive>,
    file: *const c_char,
    name: *const c_char,
    tensor: Option<&mut MaybeUninit<*const Tensor>>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes strings.
        let (file, name) = unsafe { ((!file.is_null()).then(|| text(file)), text(name)?) };
        let handle = given(archive)?;
        let file = match file.transpose()? {
            Some(file) => file.to_owned(),
            None => handle.archive.tensor(name)?.file().into_owned(),
        };
        let places = handle.contents.places.get_or_init(|| {
            let keys =
                handle.archive.tensors().map(|each| (each.file().into(), each.name().into()));
            keys.zip(0..).collect()
        });
        let place = places.get(&(file, name.to_owned()));
        let place = place.ok_or_else(|| Error::NoSuchTensor(name.to_owned()))?;
        given(tensor)?.write(&handle.tensors()?[*place]);
        Ok(())
    })
}

/// Lists the files that `dusq_restore` writes.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_files(
    archive: Option<&Archive>,
    files: Option<&mut MaybeUninit<*const File>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        let Archive { archive, contents, .. } = given(archive)?;
        let listed = list(&contents.files, |strings| {
            let files = archive.files()?.into_iter().map(|file| {
                let size = file.size()?.unwrap_or(u64::MAX);
                Ok(File { path: strings.keep(&file.path().to_string_lossy()), size })
            });
            files.collect()
        });
        hand_out(listed?, files, count)
    })
}

/// Lists the `__metadata__` of its safetensors files.
#[unsafe(no_mangle)]
pub extern "C" fn dusq_metadata(
    archive: Option<&Archive>,
    notes: Option<&mut MaybeUninit<*const Note>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        let Archive { archive, contents, .. } = given(archive)?;
        let listed = list(&contents.notes, |strings| {
            let notes = archive.metadata()?.into_iter().flatten();
            let note = |(key, value): (String, String)| Note {
                key: strings.keep(&key),
                value: strings.keep(&value),
            };
            Ok(notes.map(note).collect())
        });
        hand_out(listed?, notes, count)
    })
}
