//! An actor that puts its caller's text where the host prints it.

/// What a careless program does with a user's name.
#[fastsgx::interface]
pub trait UserText {
    /// Logs `text`, both in the message and as the target.
    async fn log(&self, text: &str) {
        log::warn!(target: text, "bad password for {text}");
    }

    /// Panics with `text` in the message.
    async fn panic(&self, text: &str) {
        panic!("no user {text}");
    }
}

impl UserText for () {}
