//! TCP and UDP. **Nothing here is encrypted**, and every address is the host's word.

mod address;
mod listener;
mod lookup;
mod reader;
mod stream;
mod udp;
mod writer;

pub use address::{IpAddr, SocketAddr};
pub use listener::TcpListener;
pub use lookup::lookup_host;
pub use reader::TcpReader;
pub use stream::TcpStream;
pub use udp::{UdpReceiver, UdpSender, UdpSocket};
pub use writer::TcpWriter;
