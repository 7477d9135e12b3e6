//! What the plan gives each tensor, seen from outside.

#![cfg(feature = "cli")]

mod calibration;
mod command;
mod default;
mod delta;
mod floor;
mod model;
mod moments;
mod rules;
mod sharing;
mod size;
mod tables;
