//! A compression engine for neural-network weights.
