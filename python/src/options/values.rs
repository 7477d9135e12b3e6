//! What Python may pass for each type of option.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use dusq::theory::DualMode;
use dusq::{Codec, Coder, Dtype, FileFormat, Rule};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyMapping, PyString};
use serde::de::DeserializeOwned;

use crate::errors::{OptionError, exception};

type Object<'py> = Bound<'py, PyAny>;

pub trait Value: Sized {
    /// Completes "`name` takes ...".
    fn expected() -> String;

    /// `None` if the value is not what is expected.
    fn read(value: &Object<'_>) -> PyResult<Option<Self>>;

    /// An option that may be repeated takes one value, or any collection of them.
    fn read_many(value: &Object<'_>) -> PyResult<Option<Vec<Self>>> {
        let is_text = value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>();
        match value.try_iter() {
            Ok(items) if !is_text => items.map(|item| Self::read(&item?)).collect(),
            _ => Ok(Self::read(value)?.map(|one| vec![one])),
        }
    }
}

pub fn require<T: Value>(name: &str, value: &Object<'_>) -> PyResult<T> {
    match T::read(value)? {
        Some(read) => Ok(read),
        None => {
            let given = value.py().import("reprlib")?.call_method1("repr", (value,))?;
            Err(OptionError::new_err(format!("`{name}` takes {}, not {given}", T::expected())))
        }
    }
}

/// Implements [`Value`] for a type, from what it expects and a function that gives an `Option`.
macro_rules! value {
    ($type:ty, $expected:expr, |$value:ident| $read:expr) => {
        impl Value for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn read($value: &Object<'_>) -> PyResult<Option<Self>> {
                Ok($read)
            }
        }
    };
}

value!(bool, "True or False", |value| value.extract().ok());
value!(f64, "a number", |value| number(value));
value!(u64, "a whole number", |value| number(value));
value!(usize, "a whole number", |value| number(value));
value!(NonZeroU16, "a whole number from 1 to 65535", |value| number(value));
value!(String, "a string", |value| value.extract().ok());
value!(PathBuf, "a path", |value| path(value));
value!(Codec, variants::<Self>(), |value| variant(value));
value!(Coder, variants::<Self>(), |value| variant(value));
value!(FileFormat, variants::<Self>(), |value| variant(value));
value!(Dtype, "f32, f16, bf16 or f64", |value| {
    // `np.float16` is a class, where `torch.float16` and an array's dtype print as their names.
    let name = value.getattr("__name__").unwrap_or_else(|_| value.clone()).str()?;
    Dtype::float_from_name(name.to_str()?)
});
value!(Size, r#"a number of bytes, or a size such as "700MB""#, |value| {
    parse_size::parse_size(value.str()?.to_str()?).ok().map(Size)
});
value!(DualMode, "what `dusq design --json` prints, as a dictionary or a file's path", |value| {
    let json = match path(value) {
        Some(path) => std::fs::read_to_string(&path)
            .map_err(|source| exception(dusq::Error::Io { path, source }))?,
        None => match value.py().import("json")?.call_method1("dumps", (value,)) {
            Ok(json) => json.extract()?,
            Err(_) => return Ok(None),
        },
    };
    serde_json::from_str(&json).ok()
});

pub struct Size(u64);

impl Size {
    pub fn bytes(size: Option<Self>) -> Option<u64> {
        size.map(|size| size.0)
    }
}

impl<T: Value> Value for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn read(value: &Object<'_>) -> PyResult<Option<Self>> {
        Ok(T::read(value)?.map(Some))
    }
}

impl<T: Value> Value for Vec<T> {
    fn expected() -> String {
        format!("{}, or a list of such", T::expected())
    }

    fn read(value: &Object<'_>) -> PyResult<Option<Self>> {
        T::read_many(value)
    }
}

impl Value for Rule {
    fn expected() -> String {
        r#"{"lm_head.*": {"bits": 8}} or "lm_head.*:bits=8""#.into()
    }

    fn read(value: &Object<'_>) -> PyResult<Option<Self>> {
        value.extract::<&str>().ok().map(str::parse).transpose().map_err(exception)
    }

    fn read_many(value: &Object<'_>) -> PyResult<Option<Vec<Self>>> {
        if let Ok(rules) = value.cast::<PyMapping>() {
            return rules.items()?.iter().map(|item| rule(item.extract()?)).collect();
        }
        match value.try_iter() {
            Ok(items) if !value.is_instance_of::<PyString>() => {
                let lists = items.map(|item| Self::read_many(&item?));
                Ok(lists.collect::<PyResult<Option<Vec<_>>>>()?.map(|lists| lists.concat()))
            }
            _ => Ok(Self::read(value)?.map(|one| vec![one])),
        }
    }
}

fn rule((pattern, settings): (Object<'_>, Object<'_>)) -> PyResult<Option<Rule>> {
    let (Ok(pattern), Ok(settings)) = (pattern.extract::<String>(), settings.cast::<PyMapping>())
    else {
        return Ok(None);
    };
    let mut rule = Rule::new(pattern);
    let Rule { pattern: _, codec, bits, sqnr, step, clusters, block } = &mut rule;
    for item in settings.items()? {
        let (name, value): (String, Object<'_>) = item.extract()?;
        match &*name {
            "codec" => *codec = super::read(&name, &value)?,
            "bits" => *bits = super::read(&name, &value)?,
            "sqnr" => *sqnr = super::read(&name, &value)?,
            "step" => *step = super::read(&name, &value)?,
            "clusters" => *clusters = super::read(&name, &value)?,
            "block" => *block = super::read(&name, &value)?,
            _ => {
                return Err(OptionError::new_err(format!(
                    "a rule sets codec, bits, sqnr, step, clusters or block, not `{name}`"
                )));
            }
        }
    }
    Ok(Some(rule))
}

/// Also NumPy's and torch's scalars, and text, as from a configuration file. `True` is no number.
fn number<T: FromStr + for<'a, 'py> FromPyObject<'a, 'py>>(value: &Object<'_>) -> Option<T> {
    match value.cast::<PyString>() {
        Ok(text) => text.to_str().ok()?.parse().ok(),
        Err(_) => value.extract().ok().filter(|_| !value.is_instance_of::<PyBool>()),
    }
}

fn path(value: &Object<'_>) -> Option<PathBuf> {
    value.py().import("os").ok()?.call_method1("fsdecode", (value,)).ok()?.extract().ok()
}

fn variant<T: DeserializeOwned>(value: &Object<'_>) -> Option<T> {
    serde_json::from_value(value.extract::<&str>().ok()?.into()).ok()
}

/// serde lists an enum's names only when it refuses another.
fn variants<T: DeserializeOwned>() -> String {
    let refusal = serde_json::from_value::<T>("".into()).err().map(|error| error.to_string());
    refusal.unwrap_or_default().rsplit("expected ").take(1).collect::<String>().replace('`', "\"")
}
