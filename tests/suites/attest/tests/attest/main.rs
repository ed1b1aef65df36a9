//! Attested links and sealed data.

mod calls;
mod handshake;
mod identity;
mod restricted;
mod sealing;
mod tampering;
