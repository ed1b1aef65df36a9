//! Sockets and files for trusted code, with no exit from the enclave.
//!
//! Each operation is a message to a host thread, which makes the system call. The host program
//! starts that thread with `fastsgx_host_io::serve`, and says there which addresses and directories
//! the enclave may use. Use this crate from a handler or a task.
//!
//! ```
//! use fastsgx_io::net::{TcpListener, TcpStream};
//! use fastsgx_io::{Read, Write};
//!
//! async fn echo_server(port: u16) -> fastsgx_io::Result<()> {
//!     let mut listener = TcpListener::bind(([127, 0, 0, 1], port)).await?;
//!     loop {
//!         let (stream, _peer) = listener.accept().await?;
//!         fastsgx::spawn(echo(stream))?;
//!     }
//! }
//!
//! async fn echo(mut stream: TcpStream) -> fastsgx_io::Result<()> {
//!     let mut bytes = [0; 4096];
//!     loop {
//!         match stream.read(&mut bytes).await? {
//!             0 => return stream.shutdown().await,
//!             len => stream.write_all(&bytes[..len]).await?,
//!         }
//!     }
//! }
//! ```
//!
//! **The host sees and can alter every byte, path and address.** Encrypt and authenticate what
//! matters. What it cannot do is make this crate overrun a buffer, panic or allocate without limit:
//! an answer that does not fit its request gives [`Error::Host`].

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod client;
mod error;
pub mod fs;
pub mod net;
#[doc(hidden)]
pub mod protocol;
mod time;

pub use embedded_io_async::{self, Read, ReadExactError, Seek, SeekFrom, Write};
pub use error::{Error, Lie, Result};
pub use time::unix_time;
