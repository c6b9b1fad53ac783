//! Who may do what, and what happens to those who may not.

mod identity;
mod leaks;
mod limits;
mod roles;
mod tls;
mod tokens;
