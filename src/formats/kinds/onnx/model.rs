//! The tensors and nodes of an ONNX model. The field numbers are those of `onnx.proto`.

use std::ops::Range;

use super::protobuf::Value::{Bytes, Number};
use super::protobuf::{Fields, text};
use crate::formats::read::cursor::Cursor;
use crate::formats::read::{Input, Parsed, unreadable};
use crate::tensor::manifest::MOST_DIMENSIONS;

pub(super) const IR_VERSION: u64 = 1;
pub(super) const PRODUCER: u64 = 2;
pub(super) const GRAPH: u64 = 7;
const FUNCTION: u64 = 25;

/// Each takes up to two hundred bytes of memory.
const MOST_ITEMS: usize = 1 << 23;
const DEEPEST_GRAPH: usize = 32;

#[derive(Default)]
pub(super) struct Model {
    pub tensors: Vec<Tensor>,
    /// Each comes after those that make its inputs, and after the nodes of its own subgraphs.
    pub nodes: Vec<Node>,
    /// Of all graphs.
    pub outputs: Vec<String>,
}

#[derive(Default)]
pub(super) struct Tensor {
    pub name: String,
    pub shape: Vec<u64>,
    pub data_type: u64,
    /// Where its values lie, if they do so in one piece, little-endian and without gaps.
    pub bytes: Option<Range<u64>>,
    /// Its `location`, `offset` and so on, if it lies in another file.
    pub external: Vec<(String, String)>,
    /// Whether a node holds it. Otherwise it is an initializer.
    pub is_attribute: bool,
}

#[derive(Default)]
pub(super) struct Node {
    pub operator: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Whether it is a `Gemm` that turns its second input.
    pub transposes: bool,
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    model: Model,
    items: usize,
}

impl Model {
    pub fn read(input: &Input<'_>) -> Parsed<Self> {
        let cursor = input.cursor();
        let mut parser = Parser { cursor, model: Self::default(), items: 0 };
        let mut fields = Fields(0..input.source.len());
        while let Some(field) = fields.next(&mut parser.cursor)? {
            match field {
                (GRAPH, Bytes(graph)) => parser.graph(graph, 0)?,
                (FUNCTION, Bytes(function)) => parser.function(function)?,
                _ => {}
            }
        }
        Ok(parser.model)
    }
}

impl Tensor {
    pub fn external(&self, key: &str) -> Option<&str> {
        self.external.iter().find(|(own, _)| own == key).map(|(_, value)| &**value)
    }
}

impl Parser<'_> {
    fn graph(&mut self, place: Range<u64>, depth: usize) -> Parsed<()> {
        const NODE: u64 = 1;
        const INITIALIZER: u64 = 5;
        const OUTPUT: u64 = 12;
        if depth > DEEPEST_GRAPH {
            return Err(unreadable(format!("its graphs nest over {DEEPEST_GRAPH} deep")));
        }
        let mut fields = Fields(place);
        while let Some(field) = fields.next(&mut self.cursor)? {
            match field {
                (NODE, Bytes(node)) => self.node(node, depth)?,
                (INITIALIZER, Bytes(tensor)) => self.tensor(tensor, false)?,
                (OUTPUT, Bytes(output)) => {
                    let [name, _] = self.first_texts(output, 1)?;
                    self.model.outputs.push(name);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn function(&mut self, place: Range<u64>) -> Parsed<()> {
        const NODE: u64 = 7;
        let mut fields = Fields(place);
        while let Some(field) = fields.next(&mut self.cursor)? {
            if let (NODE, Bytes(node)) = field {
                self.node(node, 0)?;
            }
        }
        Ok(())
    }

    fn node(&mut self, place: Range<u64>, depth: usize) -> Parsed<()> {
        const INPUT: u64 = 1;
        const OUTPUT: u64 = 2;
        const OPERATOR: u64 = 4;
        const ATTRIBUTE: u64 = 5;
        let (mut node, mut fields, mut value) = (Node::default(), Fields(place), None);
        while let Some(field) = fields.next(&mut self.cursor)? {
            match field {
                (INPUT, Bytes(name)) => node.inputs.push(self.text(name)?),
                (OUTPUT, Bytes(name)) => node.outputs.push(self.text(name)?),
                (OPERATOR, Bytes(name)) => node.operator = self.text(name)?,
                (ATTRIBUTE, Bytes(place)) => value = self.attribute(place, &mut node, depth)?,
                _ => {}
            }
        }
        // Other nodes know a constant by the name of its node's output.
        if let (Some(id), "Constant", [name]) = (value, &*node.operator, &mut node.outputs[..]) {
            self.model.tensors[id].name = std::mem::take(name);
            return Ok(());
        }
        self.model.nodes.push(node);
        self.count()
    }

    /// Returns the number of its tensor, if it is one.
    fn attribute(
        &mut self,
        place: Range<u64>,
        node: &mut Node,
        depth: usize,
    ) -> Parsed<Option<usize>> {
        const NAME: u64 = 1;
        const INTEGER: u64 = 3;
        const TENSOR: u64 = 5;
        const GRAPH: u64 = 6;
        const TENSORS: u64 = 10;
        const GRAPHS: u64 = 11;
        let (mut name, mut integer, mut tensor) = (String::new(), 0, None);
        let mut fields = Fields(place);
        while let Some(field) = fields.next(&mut self.cursor)? {
            match field {
                (NAME, Bytes(place)) => name = text(&mut self.cursor, place)?,
                (INTEGER, Number(number)) => integer = number,
                (TENSOR | TENSORS, Bytes(place)) => {
                    tensor = Some(self.model.tensors.len());
                    self.tensor(place, true)?;
                }
                (GRAPH | GRAPHS, Bytes(graph)) => self.graph(graph, depth + 1)?,
                _ => {}
            }
        }
        node.transposes |= name == "transB" && integer != 0;
        Ok(tensor)
    }

    fn tensor(&mut self, place: Range<u64>, is_attribute: bool) -> Parsed<()> {
        const DIMENSIONS: u64 = 1;
        const DATA_TYPE: u64 = 2;
        const FLOATS: u64 = 4;
        const NAME: u64 = 8;
        const RAW: u64 = 9;
        const DOUBLES: u64 = 10;
        const EXTERNAL: u64 = 13;
        const LOCATION: u64 = 14;
        let (mut tensor, mut fields) =
            (Tensor { is_attribute, ..Tensor::default() }, Fields(place));
        let mut is_external = false;
        while let Some(field) = fields.next(&mut self.cursor)? {
            match field {
                (DIMENSIONS, Number(size)) => tensor.shape.push(size),
                (DIMENSIONS, Bytes(packed)) => {
                    let mut sizes = Fields(packed);
                    while !sizes.0.is_empty() && tensor.shape.len() <= MOST_DIMENSIONS {
                        tensor.shape.push(sizes.varint(&mut self.cursor)?);
                    }
                }
                (DATA_TYPE, Number(code)) => tensor.data_type = code,
                (FLOATS | RAW | DOUBLES, Bytes(values)) => tensor.bytes = Some(values),
                (NAME, Bytes(name)) => tensor.name = self.text(name)?,
                (EXTERNAL, Bytes(entry)) => {
                    tensor.external.push(self.first_texts(entry, 2)?.into())
                }
                (LOCATION, Number(location)) => is_external = location == 1,
                _ => {}
            }
            // One too many is enough for it to be refused.
            tensor.shape.truncate(MOST_DIMENSIONS + 1);
        }
        tensor.external.retain(|_| is_external);
        self.model.tensors.push(tensor);
        self.count()
    }

    /// A message's fields from 1 to `last`, which are strings.
    fn first_texts(&mut self, place: Range<u64>, last: u64) -> Parsed<[String; 2]> {
        let (mut texts, mut fields) = (<[String; 2]>::default(), Fields(place));
        while let Some((number, value)) = fields.next(&mut self.cursor)? {
            if let (true, Bytes(place)) = ((1..=last).contains(&number), value) {
                texts[number as usize - 1] = text(&mut self.cursor, place)?;
            }
        }
        self.count().map(|()| texts)
    }

    fn text(&mut self, place: Range<u64>) -> Parsed<String> {
        self.count().and_then(|()| text(&mut self.cursor, place))
    }

    fn count(&mut self) -> Parsed<()> {
        self.items += 1;
        let reason = || format!("it has over {MOST_ITEMS} nodes, tensors and names");
        if self.items <= MOST_ITEMS { Ok(()) } else { Err(unreadable(reason())) }
    }
}
