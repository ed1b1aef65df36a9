//! The provider against published vectors. RSA is checked against `openssl`, in `tests/suites/remote`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use aes_gcm::{AeadInPlace, Aes128Gcm, Aes256Gcm, KeyInit};
use hex_literal::hex;
use rustls::crypto::cipher::{
    InboundOpaqueMessage, MessageDecrypter, MessageEncrypter, OutboundPlainMessage,
};
use rustls::crypto::hash::Hash;
use rustls::crypto::hmac::Hmac;
use rustls::crypto::ActiveKeyExchange;
use rustls::sign::Signer as _;
use rustls::{ContentType, ProtocolVersion};

use super::aead::RecordKey;
use super::exchange::{P256Key, X25519Key};
use super::signatures::{Signer, P256_SHA256, P256_SHA384, P384_SHA384};
use super::{AES_128, SHA_256, SHA_384};

#[test]
fn sha_2_as_in_fips_180() {
    let sha_256 = hex!("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    let sha_384 = hex!("cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed 8086072ba1e7cc2358baeca134c825a7");
    for (hash, expected) in [(&SHA_256 as &dyn Hash, &sha_256[..]), (&SHA_384, &sha_384)] {
        let mut context = hash.start();
        context.update(b"a");
        let mut fork = context.fork();
        fork.update(b"bc");
        for digest in [hash.hash(b"abc"), fork.fork_finish(), fork.finish()] {
            assert_eq!((digest.as_ref(), hash.output_len()), (expected, expected.len()));
        }
    }
}

#[test]
fn hmac_as_in_rfc_4231() {
    let sha_256 = hex!("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    let sha_384 = hex!("af45d2e376484031617f78d2b58a6b1b9c7ef464f5a01b47e42ec3736322445e 8e2240ca5e69e2c78b3239ecfab21649");
    for (hmac, expected) in [(&SHA_256 as &dyn Hmac, &sha_256[..]), (&SHA_384, &sha_384)] {
        let tag =
            hmac.with_key(b"Jefe").sign_concat(b"what do ", &[b"ya ", b"want "], b"for nothing?");
        assert_eq!(tag.as_ref(), expected);
    }
}

#[test]
fn hkdf_as_in_rfc_5869() {
    let (salt, info, mut out) = (Vec::from_iter(0..=12), Vec::from_iter(0xf0..=0xf9), [0; 42]);
    let expander = AES_128.hkdf_provider.extract_from_secret(Some(&salt), &[0x0b; 22]);
    expander.expand_slice(&[&info], &mut out).unwrap();
    assert_eq!(
        out,
        hex!(
            "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf 34007208d5b887185865"
        )
    );
}

#[test]
fn records_as_in_rfc_8448() {
    let mut key = RecordKey::<Aes128Gcm>::new(
        &hex!("17422dda596ed5d9acd890e3c63f5051"),
        hex!("5b78923dee08579033e523d9").into(),
    );
    let data = hex!(
        "1703030043 a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5"
        "b46b395bd54a9a20441e2b62974e1f5a6292a2977014bd1e3deae63aeebb21694915e4"
    );
    let alert = hex!("1703030013 c9872760655666b74d7ff1153efd6db6d0b0e3");
    let records = [
        (ContentType::ApplicationData, Vec::from_iter(0..50), &data[..]),
        (ContentType::Alert, [1, 0].into(), &alert),
    ];
    for (sequence, (typ, plaintext, record)) in (0..).zip(records) {
        let version = ProtocolVersion::TLSv1_2;
        let message = OutboundPlainMessage { typ, version, payload: plaintext[..].into() };
        assert_eq!(key.encrypt(message, sequence).unwrap().encode(), record);
        let mut decrypt = |mut bytes: Vec<u8>, sequence| {
            let message =
                InboundOpaqueMessage::new(ContentType::ApplicationData, version, &mut bytes);
            key.decrypt(message, sequence).ok().map(|it| (it.typ, it.payload.to_vec()))
        };
        let payload = &record[5..];
        assert_eq!(decrypt(payload.into(), sequence), Some((typ, plaintext)));
        assert_eq!(decrypt(payload.into(), sequence + 1), None);
        for index in 0..payload.len() {
            let mut altered = payload.to_vec();
            altered[index] ^= 1;
            assert_eq!(
                (decrypt(altered, sequence), decrypt(payload[..index].into(), sequence)),
                (None, None)
            );
        }
    }
}

#[test]
fn aes_256_as_in_case_14_of_the_specification_of_gcm() {
    let mut block = [0; 16];
    let tag =
        Aes256Gcm::new(&[0; 32].into()).encrypt_in_place_detached(&[0; 12].into(), &[], &mut block);
    assert_eq!(block, hex!("cea7403d4d606b6e074ec5d3baf39d18"));
    assert_eq!(tag.unwrap()[..], hex!("d0d1c8a799996bf0265b98b5d48ab919"));
}

#[test]
fn x25519_as_in_rfc_7748_and_no_point_of_small_order() {
    let key = || {
        Box::new(X25519Key::new(
            hex!("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a").into(),
        ))
    };
    assert_eq!(
        key().pub_key(),
        hex!("8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a")
    );
    let theirs = hex!("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f");
    let shared = hex!("4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742");
    assert_eq!(key().complete(&theirs).unwrap().secret_bytes(), shared);
    let one: [u8; 32] = core::array::from_fn(|index| (index == 0).into());
    for wrong in [&[0; 32][..], &one, &theirs[1..]] {
        assert!(key().complete(wrong).is_err());
    }
}

#[test]
fn p256_exchange_as_in_rfc_5903_and_only_with_a_whole_point_of_the_curve() {
    let secret = hex!("C88F01F510D9AC3F70A292DAA2316DE544E9AAB8AFE84049C62A9C57862D1433");
    let key = || Box::new(P256Key::new(p256::SecretKey::from_slice(&secret).unwrap()));
    let ours = hex!(
        "04 DAD0B65394221CF9B051E1FECA5787D098DFE637FC90B9EF945D0C3772581180"
        "5271A0461CDB8252D61F1C456FA3E59AB1F45B33ACCF5F58389E0577B8990BB3"
    );
    let mut theirs = hex!(
        "04 D12DFB5289C8D4F81208B70270398C342296970A0BCCB74C736FC7554494BF63"
        "56FBF3CA366CC23E8157854C13C58D6AAC23F046ADA30F8353E74F33039872AB"
    );
    assert_eq!(key().pub_key(), ours);
    let shared = hex!("D6840F6B42F6EDAFD13116E0E12565202FEF8E9ECE7DCE03812464D04B9442DE");
    assert_eq!(key().complete(&theirs).unwrap().secret_bytes(), shared);
    let compressed = [&[3], &theirs[1..33]].concat();
    theirs[64] ^= 1;
    for wrong in [&compressed[..], &theirs, &[0], &[]] {
        assert!(key().complete(wrong).is_err());
    }
}

#[test]
fn ecdsa_as_in_rfc_6979() {
    let key = hex!("C9AFA9D845BA75166B5C215767B1D6934E50C3DB36E89B127B8A622B120F6721");
    let signer = Signer(p256::ecdsa::SigningKey::from_slice(&key).unwrap());
    let signature = hex!(
        "3046 022100 EFD48B2AACB6A8FD1140DD9CD45E81D69D2C877B56AAF991C34D0EA84EAF3716"
        "022100 F7CB1C942D657C41D436C7A1B6E29F65F3E900DBB9AFF4064DC4AB2F843ACDA8"
    );
    assert_eq!(signer.sign(b"sample").unwrap(), signature);
    let public = signer.0.verifying_key().to_sec1_point(false);
    assert!(P256_SHA256.verify_signature(public.as_bytes(), b"sample", &signature).is_ok());
    assert!(P256_SHA256.verify_signature(public.as_bytes(), b"test", &signature).is_err());
    assert!(P256_SHA384.verify_signature(public.as_bytes(), b"sample", &signature).is_err());

    let public = hex!(
        "04 EC3A4E415B4E19A4568618029F427FA5DA9A8BC4AE92E02E06AAE5286B300C64DEF8F0EA9055866064A254515480BC13"
        "8015D9B72D7D57244EA8EF9AC0C621896708A59367F9DFB9F54CA84B3F1C9DB1288B231C3AE0D4FE7344FD2533264720"
    );
    let signature = hex!(
        "3066 023100 94EDBB92A5ECB8AAD4736E56C691916B3F88140666CE9FA73D64C4EA95AD133C81A648152E44ACF96E36DD1E80FABE46"
        "023100 99EF4AEB15F178CEA1FE40DB2603138F130E740A19624526203B6351D0A3A94FA329C145786E679E7B82C71A38628AC8"
    );
    assert!(P384_SHA384.verify_signature(&public, b"sample", &signature).is_ok());
    assert!(P384_SHA384.verify_signature(&public, b"test", &signature).is_err());
}
