//! Just enough HTTP for other people's clients to move bytes.
//!
//! | Path | Reply |
//! |---|---|
//! | `/down/N` | The first `N` bytes of the pattern |
//! | `/up/N` | Whether the body was the first `N` bytes of the pattern |
//! | `/binding` | The channel binding, in hexadecimal |
//! | `/split`, `/shut` | Bytes without end from another task, or none. It then reads, and enters the gate if that fails. |
//! | Any other | Who the client is |

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use fastsgx_io::Write;
use fastsgx_tls::{Result, TlsStream};

use crate::store::Gate;

/// A prime, so that a record that is lost or repeated shows.
const PERIOD: usize = 65_521;

/// One period of the pattern.
pub fn period() -> Vec<u8> {
    (0..PERIOD as u32).map(|index| (index.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect()
}

pub async fn serve(mut stream: TlsStream) -> Result<()> {
    let mut bytes = Vec::new();
    let end = loop {
        match bytes.windows(4).position(|four| four == b"\r\n\r\n") {
            Some(start) => break start + 4,
            None if stream.read_onto(&mut bytes, 1024).await? == 0 => return Ok(()),
            None => {}
        }
    };
    let head = String::from_iter(bytes.drain(..end).map(char::from));
    let path = head.split(' ').nth(1).unwrap_or_default();
    let count = |prefix| path.strip_prefix(prefix).and_then(|count| count.parse::<usize>().ok());
    let header = |len: usize| {
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len}\r\n\r\n")
    };
    let body = match (count("/down/"), count("/up/")) {
        (Some(len), _) => {
            stream.write_all(header(len).as_bytes()).await?;
            let period = period();
            for start in (0..len).step_by(PERIOD) {
                stream.write_all(&period[..PERIOD.min(len - start)]).await?;
            }
            return stream.shutdown().await;
        }
        (_, Some(len)) => format!("{}", is_pattern(&mut stream, bytes, len).await?),
        _ if path == "/split" || path == "/shut" => return read_on(stream, path == "/split").await,
        _ if path == "/binding" => {
            stream.channel_binding().iter().map(|byte| format!("{byte:02X}")).collect()
        }
        _ => crate::store::describe(Some(stream.peer())),
    };
    stream.write_all((header(body.len()) + &body).as_bytes()).await?;
    stream.shutdown().await
}

async fn read_on(stream: TlsStream, is_writing: bool) -> Result<()> {
    let (mut reader, mut writer) = stream.split();
    match is_writing {
        true => {
            drop(fastsgx::spawn(
                async move { while writer.write_all(&[0; 16_000]).await.is_ok() {} },
            )?)
        }
        false => writer.shutdown().await?,
    }
    let read = reader.read_onto(&mut Vec::new(), 1).await;
    read.map(drop).inspect_err(|_| Gate::get().enter())
}

async fn is_pattern(stream: &mut TlsStream, mut bytes: Vec<u8>, len: usize) -> Result<bool> {
    let (twice, mut position) = (period().repeat(2), 0);
    loop {
        if bytes != twice[position % PERIOD..][..bytes.len()] {
            return Ok(false);
        }
        position += bytes.len();
        bytes.clear();
        if position >= len || stream.read_onto(&mut bytes, PERIOD).await? == 0 {
            return Ok(position == len);
        }
    }
}
