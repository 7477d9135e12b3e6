//! Sensitivities guessed from the names, shapes and values of a model's tensors, with no data.
//!
//! The constants in this folder are rounded fits to measured sensitivities of language, vision, audio
//! and embedding models. Change them only on evidence from all four, from `benches/quality`.

mod head;
mod lines;
mod network;
mod norms;
mod pieces;

pub(super) use lines::{guard_faint_rows, sensitivity};
pub(super) use network::{Place, places};
