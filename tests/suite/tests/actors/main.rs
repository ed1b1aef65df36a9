//! What actors must do on every back end.

mod calls;
mod cycles;
mod directions;
mod endings;
mod fallback;
mod forwarding;
mod handlers;
mod lifecycle;
mod ownership;
mod seeing;
mod services;
mod sizes;
mod stress;
mod workers;
