//! One connection: a line in, a line out.

use signer_keys::SignerRef;
use std::{error::Error, io};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const MAX_LINE_BYTES: u64 = 1024;

/// Answers requests until the client leaves, or sends a line that does not end.
pub async fn serve(stream: TcpStream, signer: SignerRef) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
    while (&mut stream).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? > 0 {
        // A request that was cut short must not be signed: `to bobby` could have become `to bob`.
        let Some(request) = line.strip_suffix(b"\n") else {
            let reply = format!("error a line must end within {MAX_LINE_BYTES} bytes\n");
            stream.write_all(reply.as_bytes()).await?;
            stream.shutdown().await?;
            // Closing with unread input would reset the connection, and could lose the reply.
            return tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop);
        };
        let reply = match answer(request, &signer).await {
            Ok(hex) => format!("ok {hex}\n"),
            Err(error) => format!("error {error}\n"),
        };
        stream.write_all(reply.as_bytes()).await?;
        line.clear();
    }
    Ok(())
}

async fn answer(request: &[u8], signer: &SignerRef) -> Result<String, Box<dyn Error>> {
    let request = request.strip_suffix(b"\r").unwrap_or(request);
    let request = std::str::from_utf8(request).map_err(|_| "the request is not UTF-8")?;
    match request.split_once(' ') {
        None if request == "key" => Ok(hex(&signer.public_key().await?)),
        Some(("sign", message)) => Ok(hex(&signer.sign(message).await??)),
        _ => Err("send `key` or `sign MESSAGE`".into()),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
