//! Names that generated code might want for itself.

use alloc::string::String;

/// An interface with awkward names.
#[fastsgx::interface(public)]
pub trait Names {
    /// Refuses an id of zero, with `error`.
    async fn new(place: u64, error: &str, reader: u64) -> Result<Self, String>;

    /// What it was made with.
    async fn id(&self) -> u64;

    /// Adds to the id, and stops nothing.
    async fn stop(&mut self, by: u64) -> u64;

    /// Its arguments, in order.
    async fn r#type(&self, writer: u8, request: u8, state: u8, r#ref: u8, result: u8) -> [u8; 5] {
        [writer, request, state, r#ref, result]
    }

    /// The id plus the digits, of which the second argument has none.
    async fn clone(&self, mut argument1: u64, _: bool, (tens, ones): (u64, u64)) -> Option<u64> {
        argument1 = argument1.checked_mul(100)?;
        argument1
            .checked_add(tens.checked_mul(10)?)?
            .checked_add(ones)?
            .checked_add(self.id().await)
    }
}

/// Holds an id.
pub struct Named(pub u64);

impl Names for Named {
    async fn new(place: u64, error: &str, reader: u64) -> Result<Self, String> {
        fastsgx::yield_now().await;
        match place.wrapping_add(reader) {
            0 => Err(error.into()),
            id => Ok(Self(id)),
        }
    }

    async fn id(&self) -> u64 {
        self.0
    }

    async fn stop(&mut self, by: u64) -> u64 {
        self.0 = self.0.wrapping_add(by);
        self.0
    }
}
