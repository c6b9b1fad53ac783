//! nvidia-smi's three forms. Each reader finds the values; what they mean is in `card` and `health`, and where they are in `table`.

mod card;
pub mod csv;
mod health;
mod table;
pub mod text;
mod value;
pub mod xml;
