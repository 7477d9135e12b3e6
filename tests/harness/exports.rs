//! Small GGUF and ONNX files, written from their specifications.

#![allow(dead_code)]

pub mod gguf {
    pub const F32: u32 = 0;
    pub const Q8_0: u32 = 8;

    /// A name, a type, a shape with the outermost dimension first, and the bytes.
    pub type Tensor<'a> = (&'a str, u32, &'a [u64], &'a [u8]);

    pub fn string(text: &str) -> Vec<u8> {
        [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
    }

    pub fn key(name: &str, kind: u32, value: &[u8]) -> Vec<u8> {
        [&string(name)[..], &kind.to_le_bytes(), value].concat()
    }

    /// With a list of tokens, and an alignment of 64, before the other `keys`.
    pub fn file(keys: &[Vec<u8>], tensors: &[Tensor]) -> Vec<u8> {
        let tokens = [&8_u32.to_le_bytes()[..], &2_u64.to_le_bytes(), &string("a"), &string("bc")];
        let mut file = b"GGUF\x03\0\0\0".to_vec();
        file.extend([tensors.len(), keys.len() + 2].map(|len| (len as u64).to_le_bytes()).concat());
        file.extend(key("tokenizer.ggml.tokens", 9, &tokens.concat()));
        file.extend(key("general.alignment", 4, &64_u32.to_le_bytes()));
        file.extend(keys.concat());
        let mut data = Vec::new();
        for &(name, kind, shape, bytes) in tensors {
            file.extend(string(name));
            file.extend((shape.len() as u32).to_le_bytes());
            file.extend(shape.iter().rev().flat_map(|size| size.to_le_bytes()));
            file.extend(kind.to_le_bytes());
            file.extend((data.len() as u64).to_le_bytes());
            data.extend(bytes);
            data.resize(data.len().next_multiple_of(64), 0);
        }
        file.resize(file.len().next_multiple_of(64), 0);
        [file, data].concat()
    }

    /// The key that says how many files a model has.
    pub fn split(count: u16) -> Vec<u8> {
        key("split.count", 2, &count.to_le_bytes())
    }

    pub fn q8_0(values: &[f32]) -> Vec<u8> {
        let block = |values: &[f32]| {
            let step = values.iter().fold(0.0, |largest, value| value.abs().max(largest)) / 127.0;
            let codes = values.iter().map(|value| (value / step).round() as i8 as u8);
            half::f16::from_f32(step).to_le_bytes().into_iter().chain(codes).collect::<Vec<_>>()
        };
        values.chunks(32).flat_map(block).collect()
    }
}

pub mod onnx {
    fn varint(number: u64) -> Vec<u8> {
        match number {
            ..0x80 => vec![number as u8],
            _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
        }
    }

    pub fn number(field: u64, number: u64) -> Vec<u8> {
        [varint(field << 3), varint(number)].concat()
    }

    pub fn field(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        let bytes = bytes.as_ref();
        [&varint(field << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
    }

    /// Of f32. `values` is what [`raw`] or [`external`] gives.
    pub fn tensor(name: &str, shape: &[u64], values: Vec<u8>) -> Vec<u8> {
        let shape = shape.iter().flat_map(|&size| number(1, size)).collect();
        [shape, number(2, 1), field(8, name), values].concat()
    }

    pub fn raw(bytes: &[u8]) -> Vec<u8> {
        field(9, bytes)
    }

    pub fn external(entries: &[(&str, &str)]) -> Vec<u8> {
        let entry = |&(key, value)| field(13, [field(1, key), field(2, value)].concat());
        entries.iter().flat_map(entry).chain(number(14, 1)).collect()
    }

    /// This and [`node`] are fields of a graph.
    pub fn initializer(name: &str, shape: &[u64], values: Vec<u8>) -> Vec<u8> {
        field(5, tensor(name, shape, values))
    }

    /// `attribute` is empty, or the fields of one.
    pub fn node(operator: &str, inputs: &[&str], output: &str, attribute: &[u8]) -> Vec<u8> {
        let inputs = inputs.iter().flat_map(|name| field(1, name)).collect();
        field(1, [inputs, field(2, output), field(4, operator), field(5, attribute)].concat())
    }

    pub fn file(graph: &[Vec<u8>]) -> Vec<u8> {
        [number(1, 8), field(2, "test"), field(7, graph.concat()), field(8, number(2, 17))].concat()
    }
}
