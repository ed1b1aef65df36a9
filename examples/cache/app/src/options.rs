//! The command line.

use std::net::IpAddr;

use clap::{value_parser, Parser};

/// A memcached server whose parser and store run in an enclave, on the back end that SGX_MODE names.
///
/// The wire is encrypted only with --tls, and clients are not authenticated.
#[derive(Clone, Debug, Parser)]
#[command(name = "cache")]
pub struct Options {
    /// The TCP port, or 0 for any that is free
    #[arg(short, long, default_value_t = 11211)]
    pub port: u16,
    /// The address to listen on
    #[arg(short, long, default_value = "127.0.0.1", value_name = "IP")]
    pub listen: IpAddr,
    /// Memory for the items and their index. Past it, the least recently used are evicted
    #[arg(short, long, default_value_t = 64, value_name = "MiB")]
    #[arg(value_parser = value_parser!(u32).range(4..=49_152))]
    pub memory: u32,
    /// Keep values encrypted outside the enclave, and cache so much of them inside
    #[arg(long, value_name = "MiB", value_parser = value_parser!(u32).range(1..=49_152))]
    pub page_cache: Option<u32>,
    /// How many clients may be connected at once
    #[arg(short, long, default_value_t = 1024, value_parser = value_parser!(u16).range(1..=60_000))]
    pub connections: u16,
    /// Speak TLS 1.3 that ends inside the enclave, under a certificate that attests it
    #[arg(long)]
    pub tls: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["cache"])
    }
}
