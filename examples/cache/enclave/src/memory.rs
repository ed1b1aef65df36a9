//! Making the store, in the heap or with its values paged out, if all that it will need fits.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::vec::Vec;

use cache_core::{Lost, OutOfMemory, Session, Settings, Store, Values, LONG_LINES_BYTES};
use fastsgx_suvm::{Allocation, Error};

use crate::{Config, Refusal};

/// What a connection takes of the heap: its session, its task and its socket.
const CONNECTION_BYTES: usize = Session::BYTES + (3 << 10);
/// What TLS adds to that: its keys, and a buffer of 64 KiB for each direction.
const TLS_BYTES: usize = 152 << 10;
/// What is left in the heap for the runtime.
const SPARE_BYTES: usize = 2 << 20;

/// Values that are encrypted in untrusted memory, behind a page cache.
struct Paged(Allocation);

impl Paged {
    fn new(bytes: usize, cache: usize) -> Result<Self, Error> {
        let capacity = bytes.saturating_add(4 << 10);
        let pages = fastsgx_suvm::Store::builder().capacity_bytes(capacity).cache_bytes(cache);
        pages.build()?.alloc(bytes).map(Self)
    }
}

impl Values for Paged {
    fn read(&mut self, offset: usize, bytes: &mut [u8]) -> Result<(), Lost> {
        self.0.read_at(offset, bytes).map_err(|_| Lost)
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Lost> {
        self.0.write_at(offset, bytes).map_err(|_| Lost)
    }
}

pub(crate) fn store(config: Config) -> Result<Store, Refusal> {
    let Config { memory, page_cache, connections, seed, now, pid, .. } = config;
    let settings = Settings { memory, connections, seed, now, pid };
    let items = match page_cache {
        None => memory,
        // A cached page has some bookkeeping, and all pages have under a hundredth of their size.
        Some(cache) => cache.saturating_add(cache / 32 + memory / 100),
    };
    let index = page_cache.map_or(0, |_| settings.index_bytes());
    let clients =
        connections.saturating_mul(CONNECTION_BYTES + usize::from(config.tls) * TLS_BYTES);
    let needed = [items, index, clients, LONG_LINES_BYTES]
        .into_iter()
        .fold(SPARE_BYTES, usize::saturating_add);

    // Connections, long lines and cached pages take the heap only later, so ask for the whole of it once now.
    let mut room = Vec::<u8>::new();
    room.try_reserve_exact(needed).map_err(|_| Refusal::Heap(needed))?;
    // Or the compiler may leave out an allocation that nothing uses.
    drop(core::hint::black_box(room));

    let store = match page_cache.map(|cache| Paged::new(settings.value_bytes(), cache)) {
        None => Store::new(settings),
        Some(Ok(values)) => Store::with_values(settings, Box::new(values)),
        Some(Err(Error::OutOfMemory)) => Err(OutOfMemory),
        Some(Err(error)) => return Err(Refusal::Paging(error.to_string())),
    };
    store.map_err(|OutOfMemory| Refusal::Heap(needed))
}
