//! A compression engine for neural-network weights.

pub mod theory;
