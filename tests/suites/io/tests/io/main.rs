//! Sockets and files, on whichever back end `SGX_MODE` picks.

mod endings;
mod files;
mod grants;
mod liar;
mod load;
#[allow(unsafe_code)]
mod os;
mod rig;
mod tcp;
mod udp;
