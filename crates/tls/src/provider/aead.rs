//! Protecting records with AES-GCM (RFC 8446, section 5.2).

use alloc::boxed::Box;
use core::marker::PhantomData;

use aes_gcm::aead::consts::{U12, U16};
use aes_gcm::{AeadInPlace, KeyInit};
use rustls::crypto::cipher::{
    make_tls13_aad, AeadKey, InboundOpaqueMessage, InboundPlainMessage, Iv, MessageDecrypter,
    MessageEncrypter, Nonce, OutboundOpaqueMessage, OutboundPlainMessage, PrefixedPayload,
    Tls13AeadAlgorithm, UnsupportedOperationError,
};
use rustls::{ConnectionTrafficSecrets, ContentType, Error, ProtocolVersion};

const TAG_BYTES: usize = 16;
/// A record's true type follows its plaintext.
const TYPE_BYTES: usize = 1;

pub(super) trait Cipher:
    AeadInPlace<NonceSize = U12, TagSize = U16> + KeyInit + Send + Sync + 'static
{
}

impl Cipher for aes_gcm::Aes128Gcm {}
impl Cipher for aes_gcm::Aes256Gcm {}

pub(super) struct Gcm<C>(PhantomData<fn() -> C>);

impl<C> Gcm<C> {
    pub(super) const NEW: Self = Self(PhantomData);
}

impl<C: Cipher> Tls13AeadAlgorithm for Gcm<C> {
    fn encrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageEncrypter> {
        Box::new(RecordKey::<C>::new(key.as_ref(), iv))
    }

    fn decrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageDecrypter> {
        Box::new(RecordKey::<C>::new(key.as_ref(), iv))
    }

    fn key_len(&self) -> usize {
        C::key_size()
    }

    fn extract_keys(
        &self,
        _: AeadKey,
        _: Iv,
    ) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        Err(UnsupportedOperationError)
    }
}

/// The key of one direction.
pub(super) struct RecordKey<C> {
    cipher: C,
    iv: Iv,
}

impl<C: Cipher> RecordKey<C> {
    pub(super) fn new(key: &[u8], iv: Iv) -> Self {
        Self { cipher: C::new_from_slice(key).expect("`rustls` gives `key_len` bytes"), iv }
    }
}

impl<C: Cipher> MessageEncrypter for RecordKey<C> {
    fn encrypt(
        &mut self,
        message: OutboundPlainMessage<'_>,
        sequence: u64,
    ) -> Result<OutboundOpaqueMessage, Error> {
        let len = self.encrypted_payload_len(message.payload.len());
        let mut record = PrefixedPayload::with_capacity(len);
        record.extend_from_chunks(&message.payload);
        record.extend_from_slice(&[message.typ.into()]);
        let nonce = Nonce::new(&self.iv, sequence).0.into();
        let tag =
            self.cipher.encrypt_in_place_detached(&nonce, &make_tls13_aad(len), record.as_mut());
        record.extend_from_slice(&tag.map_err(|_| Error::EncryptError)?);
        // Every encrypted record claims this type and this version.
        Ok(OutboundOpaqueMessage::new(
            ContentType::ApplicationData,
            ProtocolVersion::TLSv1_2,
            record,
        ))
    }

    fn encrypted_payload_len(&self, len: usize) -> usize {
        len + TYPE_BYTES + TAG_BYTES
    }
}

impl<C: Cipher> MessageDecrypter for RecordKey<C> {
    fn decrypt<'a>(
        &mut self,
        mut message: InboundOpaqueMessage<'a>,
        sequence: u64,
    ) -> Result<InboundPlainMessage<'a>, Error> {
        let header = make_tls13_aad(message.payload.len());
        let (text, tag) =
            message.payload.split_last_chunk_mut::<TAG_BYTES>().ok_or(Error::DecryptError)?;
        let (nonce, len) = (Nonce::new(&self.iv, sequence).0.into(), text.len());
        let opened = self.cipher.decrypt_in_place_detached(&nonce, &header, text, &(*tag).into());
        opened.map_err(|_| Error::DecryptError)?;
        message.payload.truncate(len);
        message.into_tls13_unpadded_message()
    }
}
