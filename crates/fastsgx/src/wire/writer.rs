//! From values to bytes.

use fastsgx_queue::INLINE_BYTES;
use serde::Serialize;

use super::bytes::Store;
use super::{Encoded, PADDING, SHORT, WINDOW};
use crate::error::UNENCODABLE;
use crate::Result;

impl Encoded {
    /// Encodes what `write` writes. It may be called three times, and must write the same each
    /// time. `place` makes a store of at least the given capacity, if one is needed.
    pub(crate) fn new(
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
        place: impl FnOnce(usize) -> Result<Store>,
    ) -> Result<Self> {
        let mut encoded = Self::empty();
        encoded.write(write, place).map(|()| encoded)
    }

    /// As [`new`](Self::new), in place, since a CPU stalls if it moves what it has only just written.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
        place: impl FnOnce(usize) -> Result<Store>,
    ) -> Result<()> {
        let mut writer =
            Writer { window: [0; WINDOW], head_len: 0, bulk_len: 0, pass: Pass::Measure };
        write(&mut writer)?;
        self.head_len = writer.head_len;
        if writer.bulk_len == 0 && writer.head_len <= INLINE_BYTES {
            let mut inline = [0; INLINE_BYTES];
            inline.copy_from_slice(&writer.window[..INLINE_BYTES]);
            self.store = Store::inline(inline, writer.head_len);
        } else {
            self.store =
                writer.fill(place(writer.bulk_len.saturating_add(writer.head_len))?, &write)?;
        }
        Ok(())
    }
}

/// Where values are written.
pub struct Writer<'a> {
    /// The first bytes of the head; or, while it is being stored, those not yet stored.
    window: [u8; WINDOW],
    head_len: usize,
    bulk_len: usize,
    pass: Pass<'a>,
}

enum Pass<'a> {
    Measure,
    Bulk(&'a mut Store),
    Head(&'a mut Store),
}

impl Writer<'_> {
    /// After measuring: stores the bulk parts, and then the head.
    #[inline(never)]
    fn fill(
        &self,
        mut store: Store,
        write: &dyn Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Result<Store> {
        let again = |pass: Pass<'_>| {
            let mut writer = Writer { window: [0; WINDOW], head_len: 0, bulk_len: 0, pass };
            write(&mut writer)?;
            match writer.pass {
                _ if (writer.head_len, writer.bulk_len) != (self.head_len, self.bulk_len) => {
                    Err(UNENCODABLE)
                }
                Pass::Head(store) => store.append(&writer.window[..writer.head_len % WINDOW]),
                _ => Ok(()),
            }
        };
        if self.bulk_len != 0 {
            again(Pass::Bulk(&mut store))?;
        }
        match self.window.get(..self.head_len) {
            Some(head) => store.append(head)?,
            None => again(Pass::Head(&mut store))?,
        }
        Ok(store)
    }

    #[inline(always)]
    fn push(&mut self, byte: u8) -> Result<()> {
        let Pass::Head(store) = &mut self.pass else {
            self.window.get_mut(self.head_len).into_iter().for_each(|place| *place = byte);
            self.head_len += 1;
            return Ok(());
        };
        self.window[self.head_len % WINDOW] = byte;
        self.head_len += 1;
        match self.head_len % WINDOW {
            0 => store.append(&self.window),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.pass {
            _ if bytes.len() < 2 * WINDOW => bytes.iter().try_for_each(|&byte| self.push(byte)),
            Pass::Head(_) => self.store_run(bytes),
            _ => {
                self.head_len += bytes.len();
                Ok(())
            }
        }
    }

    /// Stores a long run within the head, such as a string in a struct, in bulk.
    fn store_run(&mut self, bytes: &[u8]) -> Result<()> {
        let (first, rest) = bytes.split_at(WINDOW - self.head_len % WINDOW);
        let (middle, last) = rest.split_at(rest.len() / WINDOW * WINDOW);
        first.iter().try_for_each(|&byte| self.push(byte))?;
        if let Pass::Head(store) = &mut self.pass {
            store.append(middle)?;
        }
        self.head_len += middle.len();
        last.iter().try_for_each(|&byte| self.push(byte))
    }

    /// Writes a serde value.
    #[inline(always)]
    pub fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        postcard::serialize_with_flavor(value, self).map_err(|_| UNENCODABLE)
    }

    /// Writes a few bytes into the head. With a constant length, this comes to one store.
    #[inline(always)]
    pub(super) fn fixed(&mut self, bytes: &[u8]) -> Result<()> {
        match (&self.pass, self.window.get_mut(self.head_len..self.head_len + bytes.len())) {
            (Pass::Measure, Some(place)) => place.copy_from_slice(bytes),
            _ => return self.extend(bytes),
        }
        self.head_len += bytes.len();
        Ok(())
    }

    /// Writes a run of bytes, without its length.
    #[inline]
    pub(super) fn run(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= SHORT {
            return self.fixed(bytes);
        }
        let padding = self.bulk_len.next_multiple_of(PADDING) - self.bulk_len;
        self.bulk_len += padding + bytes.len();
        match &mut self.pass {
            Pass::Bulk(store) => {
                store.append(&[0; PADDING][..padding]).and_then(|()| store.append(bytes))
            }
            _ => Ok(()),
        }
    }
}

impl postcard::ser_flavors::Flavor for &mut Writer<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.push(byte).map_err(|_| postcard::Error::SerializeBufferFull)
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.extend(bytes).map_err(|_| postcard::Error::SerializeBufferFull)
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
