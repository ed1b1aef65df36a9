//! Finding encrypted calls and replies where they lie in the region, as the host can.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use attest_enclave::MARKER;
use fastsgx::__private::backend::queue::Ticket;
use fastsgx::__private::codegen::Interface;
use fastsgx::__private::testing::method_id;
use fastsgx::Handle;
use fastsgx_host::Runtime;
use test_helpers::os::Region;

/// A cache line of the region.
#[derive(Clone, Copy)]
pub struct Slot<'a>(&'a [AtomicU64]);

/// All of a call but its stamp and its ticket.
pub type Body = [u64; 6];

impl Slot<'_> {
    /// One of its eight words.
    pub fn word(self, index: usize) -> u64 {
        self.0[index].load(SeqCst)
    }

    /// Changes these bits of one word.
    pub fn flip(self, index: usize, bits: u64) {
        self.0[index].fetch_xor(bits, SeqCst);
    }

    /// What it says.
    pub fn body(self) -> Body {
        std::array::from_fn(|index| self.word(2 + index))
    }

    /// Makes it say something else.
    pub fn rewrite(self, body: Body) {
        self.0[2..].iter().zip(body).for_each(|(word, value)| word.store(value, SeqCst));
    }

    /// Makes its receiver pass it by.
    pub fn drop_it(self) {
        self.flip(0, 1);
    }

    /// Makes a plain call with no path, and up to 24 bytes, say that a `&self` handler of `actor`
    /// awaits it.
    pub fn add_to_path(self, actor: &impl Handle) {
        let len = usize::from((self.word(0) >> 8) as u8);
        let mut bytes = [4, 5, 6, 7].map(|index| self.word(index).to_le_bytes()).concat();
        bytes[len..len + 8]
            .copy_from_slice(&fastsgx::__private::testing::mailbox(actor).raw().to_le_bytes());
        for (word, bytes) in self.0[4..].iter().zip(bytes.chunks(8)) {
            word.store(u64::from_le_bytes(bytes.try_into().unwrap()), SeqCst);
        }
        self.0[0].fetch_add(8 << 8, SeqCst);
        self.flip(3, 1 << 32);
    }

    /// It also expects a link's number below 65,536. Otherwise one line of ciphertext in 8,192 would pass.
    fn is_linked_call(self) -> bool {
        let word = self.word(3);
        // The first call over a handle's link has one more word in its tail.
        let mask = if word >> 47 & 1 == 1 { 0x1ffc } else { 0x1ffe };
        self.word(0) & 1 == 1 && word >> 32 & mask == 0x1000 && word & 0x7fff_0000 == 0
    }
}

/// The host's view of a runtime's region.
pub struct RegionScanner(Region, usize);

impl RegionScanner {
    /// A tap on `runtime`.
    pub fn on(runtime: &Runtime) -> Self {
        Self(Region::of(runtime), runtime.__region().start)
    }

    fn lines(&self) -> impl Iterator<Item = Slot<'_>> {
        self.0.resident_pages().into_iter().flat_map(|page| page.chunks(8)).map(Slot)
    }

    /// The `N` calls over links that `send` causes to wait in mailboxes, by link and then by count.
    #[track_caller]
    pub fn calls<const N: usize>(&self, send: impl FnOnce()) -> [Slot<'_>; N] {
        let calls = || self.lines().filter(|slot| slot.is_linked_call());
        let before: HashSet<_> = calls().map(Slot::body).collect();
        send();
        let new = || calls().filter(|slot| !before.contains(&slot.body()));
        test_helpers::until("the calls are in their slots", || new().count() >= N);
        let mut new = Vec::from_iter(new());
        new.sort_by_key(|slot| (slot.word(3) as u32, slot.word(3) >> 48));
        new.try_into().unwrap_or_else(|new: Vec<_>| panic!("found {} calls", new.len()))
    }

    /// The messages that tell an actor to forget a link.
    pub fn unlinks(&self) -> Vec<Slot<'_>> {
        const UNLINK: u64 = 10 << 40;
        Vec::from_iter(self.lines().filter(|slot| slot.word(0) & 1 == 1 && slot.word(3) == UNLINK))
    }

    /// The plain call of this method whose first word of bytes is `arguments`.
    pub fn plain_call(&self, interface: &Interface, method: &str, arguments: &[u8]) -> Slot<'_> {
        let method = interface.methods.iter().find(|known| known.name == method).unwrap();
        let id = method_id(method).unwrap().0;
        let matches =
            |slot: &Slot| slot.word(2) == id && slot.word(4).to_le_bytes().starts_with(arguments);
        self.lines().find(matches).unwrap()
    }

    /// The line where the reply to `ticket` goes.
    pub fn reply(&self, ticket: u64) -> Slot<'_> {
        let offset = Ticket::from_raw(ticket).unwrap().word_offset();
        self.lines().find(|slot| slot.0.as_ptr() as usize == self.1 + 8 * offset).unwrap()
    }

    /// Does `work`, while another thread looks through the region over and over. Returns whether that saw a piece of
    /// a secret, meanwhile or afterwards.
    pub fn sees_a_secret_during(&self, work: impl FnOnce() + Send) -> bool {
        std::thread::scope(|scope| {
            let worker = scope.spawn(work);
            let mut seen = false;
            while !worker.is_finished() {
                seen |= self.sees_a_secret();
            }
            worker.join().unwrap();
            seen || self.sees_a_secret()
        })
    }

    /// Whether any word holds a piece of a secret.
    pub fn sees_a_secret(&self) -> bool {
        let run = MARKER.repeat(2);
        let pieces = Vec::from_iter(
            run.windows(8).map(|piece| u64::from_le_bytes(piece.try_into().unwrap())),
        );
        self.0
            .resident_pages()
            .into_iter()
            .flatten()
            .any(|word| pieces.contains(&word.load(SeqCst)))
    }
}
