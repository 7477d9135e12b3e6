//! The calls with which a pickle rebuilds storages and tensors. `torch/_utils.py` defines them.

use super::pickle::{Id, Object, Pickle};
use crate::Dtype;
use crate::formats::write::strided::Axis;
use crate::tensor::manifest::MOST_DIMENSIONS;

/// Each type's storage class, without `Storage`.
const STORAGES: [(&str, Dtype); 18] = [
    ("torch.Float", Dtype::F32),
    ("torch.Half", Dtype::F16),
    ("torch.BFloat16", Dtype::BF16),
    ("torch.Double", Dtype::F64),
    ("torch.Long", Dtype::I64),
    ("torch.Int", Dtype::I32),
    ("torch.Short", Dtype::I16),
    ("torch.Char", Dtype::I8),
    ("torch.Byte", Dtype::U8),
    ("torch.Bool", Dtype::Bool),
    ("torch.ComplexFloat", Dtype::C64),
    ("torch.ComplexDouble", Dtype::C128),
    ("torch.QInt8", Dtype::I8),
    ("torch.QUInt8", Dtype::U8),
    ("torch.QInt32", Dtype::I32),
    ("torch.QUInt4x2", Dtype::U8),
    ("torch.QUInt2x4", Dtype::U8),
    ("torch.storage.Untyped", Dtype::U8),
];

/// The newer types, whose storages are untyped.
const DTYPES: [(&str, Dtype); 8] = [
    ("torch.uint16", Dtype::U16),
    ("torch.uint32", Dtype::U32),
    ("torch.uint64", Dtype::U64),
    ("torch.float8_e5m2", Dtype::F8E5M2),
    ("torch.float8_e4m3fn", Dtype::F8E4M3),
    ("torch.float8_e8m0fnu", Dtype::F8E8M0),
    ("torch.float8_e5m2fnuz", Dtype::F8E5M2Fnuz),
    ("torch.float8_e4m3fnuz", Dtype::F8E4M3Fnuz),
];

/// Calls that give their first argument, a tensor, as a parameter or on another device.
const WRAPPERS: [&str; 4] = [
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch._utils._rebuild_device_tensor_from_cpu_tensor",
    "torch.nn.parameter.Parameter",
];
const MOST_WRAPPERS: usize = 4;

pub(super) struct Storage<'a> {
    pub key: &'a str,
    pub dtype: Option<Dtype>,
    /// Old files may refer to a storage from this element on.
    start: u64,
}

/// A view of a storage.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct View<'a> {
    pub storage: &'a str,
    pub dtype: Dtype,
    /// In elements, as the strides are.
    pub offset: u64,
    pub axes: Vec<Axis>,
    /// Whether the values are the negatives of the stored ones, and whether their conjugates.
    pub flips: [bool; 2],
}

impl Pickle {
    pub fn storage(&self, id: Id) -> Option<Storage<'_>> {
        let Object::Persistent(fields) = self.objects[id] else { return None };
        let &[tag, class, key, _device, _len, ref view @ ..] = self.items(fields) else {
            return None;
        };
        let class = self.text(class)?.replacen(".cuda.", ".", 1);
        let dtype = STORAGES.iter().find(|(name, _)| class.strip_suffix("Storage") == Some(name));
        let start = match view.first().map(|&view| self.items(view)) {
            Some(&[_, start, _]) => self.count(start)?,
            _ => 0,
        };
        let storage =
            Storage { key: self.text(key)?, dtype: dtype.map(|&(_, dtype)| dtype), start };
        (self.text(tag)? == "storage").then_some(storage)
    }

    /// The view that an object is, if it is a plain tensor, a parameter, or of a subclass of those.
    pub fn view(&self, mut id: Id) -> Option<View<'_>> {
        for _ in 0..MOST_WRAPPERS {
            let [function, arguments] = self.compound(id)?.call?;
            let (mut function, mut arguments) = (self.text(function)?, self.items(arguments));
            if function.starts_with("torch._tensor._rebuild_from_type") {
                (function, arguments) =
                    (self.text(*arguments.first()?)?, self.items(*arguments.get(2)?));
            }
            if !WRAPPERS.contains(&function) {
                return self
                    .rebuild(function.strip_prefix("torch._utils._rebuild_tensor")?, arguments);
            }
            id = *arguments.first()?;
        }
        None
    }

    fn rebuild(&self, version: &str, arguments: &[Id]) -> Option<View<'_>> {
        let &[storage, offset, sizes, strides, ref rest @ ..] = arguments else { return None };
        let storage = self.storage(storage)?;
        let (dtype, notes) = match version {
            "" | "_v2" => (storage.dtype?, rest.get(2)),
            "_v3" => {
                let name = self.text(*rest.get(2)?)?;
                (DTYPES.iter().find(|(known, _)| *known == name)?.1, rest.get(3))
            }
            _ => return None,
        };
        let (sizes, strides) = (self.items(sizes), self.items(strides));
        if sizes.len() != strides.len() || sizes.len() > MOST_DIMENSIONS {
            return None;
        }
        let axis = |(&size, &stride)| self.count(size).zip(self.count(stride));
        let is_set = |bit| {
            let value = notes.and_then(|&notes| self.get(notes, bit));
            value.is_some_and(|value| matches!(self.objects[value], Object::Bool(true)))
        };
        Some(View {
            storage: storage.key,
            dtype,
            offset: self.count(offset)?.checked_add(storage.start)?,
            axes: sizes.iter().zip(strides).map(axis).collect::<Option<_>>()?,
            flips: ["neg", "conj"].map(is_set),
        })
    }
}

impl View<'_> {
    /// If it covers a range of its storage with each value once, its axes from the outermost in.
    pub fn order(&self) -> Option<Vec<u8>> {
        let mut order: Vec<_> = (0..self.axes.len() as u8).collect();
        // The stride of an axis with one index means nothing, so such axes keep their places.
        let mut long: Vec<_> =
            order.iter().copied().filter(|&at| self.axes[at as usize].0 > 1).collect();
        long.sort_by_key(|&at| self.axes[at as usize].1);
        let mut len = 1_u64;
        for &(size, stride) in long.iter().map(|&at| &self.axes[at as usize]) {
            len = len.checked_mul(size).filter(|_| stride == len)?;
        }
        for at in order.iter_mut().filter(|at| self.axes[**at as usize].0 > 1) {
            *at = long.pop()?;
        }
        (self.flips == [false; 2]).then_some(order)
    }
}
