//! Element types.

use std::fmt;

use half::{bf16, f16};

macro_rules! dtypes {
    ($($variant:ident $name:literal $bits:literal,)*) => {
        /// A tensor's element type, displayed as safetensors names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Dtype {
            /// Every dtype, in the order of the format's codes.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name, such as `BF16`.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// Bits an element.
            pub fn bits(self) -> u64 {
                [$($bits),*][self as usize]
            }
        }
    };
}

dtypes! {
    F32 "F32" 32,
    F16 "F16" 16,
    BF16 "BF16" 16,
    F64 "F64" 64,
    U8 "U8" 8,
    U16 "U16" 16,
    U32 "U32" 32,
    U64 "U64" 64,
    I8 "I8" 8,
    I16 "I16" 16,
    I32 "I32" 32,
    I64 "I64" 64,
    Bool "BOOL" 8,
    C64 "C64" 64,
    C128 "C128" 128,
    F8E5M2 "F8_E5M2" 8,
    F8E4M3 "F8_E4M3" 8,
    F8E8M0 "F8_E8M0" 8,
    F8E5M2Fnuz "F8_E5M2FNUZ" 8,
    F8E4M3Fnuz "F8_E4M3FNUZ" 8,
    F6E2M3 "F6_E2M3" 6,
    F6E3M2 "F6_E3M2" 6,
    F4 "F4" 4,
}

impl Dtype {
    /// The dtype of that name, in either case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name().eq_ignore_ascii_case(name))
    }

    /// The float type of this name, which may also be NumPy's or torch's, such as `torch.bfloat16`.
    pub fn float_from_name(name: &str) -> Option<Self> {
        let name = name.trim_start_matches("torch.").replace("float", "f").replace("fp", "f");
        Self::from_name(&name).filter(|dtype| dtype.is_float())
    }

    /// Whether this is f32, f16, bf16 or f64: a type that can be quantized and converted.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    /// Whether values of this type can be had as `other`.
    pub(crate) fn converts_to(self, other: Self) -> bool {
        self == other || self.is_float() && other.is_float()
    }

    /// The type that streams hold: this one, or bytes if elements are smaller than a byte.
    pub(crate) fn storage(self) -> Self {
        if self.bits() < 8 { Self::U8 } else { self }
    }

    /// Bytes an element of [`Self::storage`].
    pub(crate) fn size(self) -> usize {
        self.bits().div_ceil(8) as usize
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(feature = "encode")]
impl serde::Serialize for Dtype {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A Rust type that tensors can be read into and written from.
pub trait Element: bytemuck::Pod + Send + Sync {
    /// Its dtype.
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($ty:ty: $dtype:ident),*) => {
        $(impl Element for $ty { const DTYPE: Dtype = Dtype::$dtype; })*
    };
}

elements!(f32: F32, f16: F16, bf16: BF16, f64: F64);
elements!(u8: U8, u16: U16, u32: U32, u64: U64, i8: I8, i16: I16, i32: I32, i64: I64);
