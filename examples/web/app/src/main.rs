//! Serves on loopback, at the port in the first argument or else at any free one.

use std::net::Ipv4Addr;

use fastsgx_host::Runtime;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(1).map_or(Ok(0), |port| port.parse());
    let port: u16 = port.map_err(|_| "the argument is a port, from 0 to 65535")?;
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&web_enclave::ENCLAVE)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("try: curl -X POST -T FILE http://{}/digest", listener.local_addr()?);
    Ok(axum::serve(listener, web::router(enclave)).await?)
}
