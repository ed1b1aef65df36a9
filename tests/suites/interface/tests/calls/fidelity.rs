//! A value arrives equal to what was sent, whatever its serde attributes, or the call fails.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::net::{IpAddr, SocketAddrV6};
use std::num::NonZeroU32;
use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use fastrand::Rng;
use fastsgx::{Error, Failure};
use interface_enclave::names::NamesRef;
use interface_suite::load;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{json, Value};
use test_helpers::{assert_says, watchdog};

/// Derives all that the property needs.
macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Arbitrary, Clone, Debug, PartialEq, Serialize, Deserialize)]
        $item
    )*};
}

types! {
    enum Role {
        #[serde(skip)]
        Unset,
        #[serde(alias = "Anonymous", alias = "Visitor")]
        Guest,
        #[serde(rename = "root")]
        Admin(u8),
        Named {},
        #[serde(other)]
        Unknown,
    }

    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Order {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rebate_code: Option<u32>,
        quantity: u32,
        #[serde(skip)]
        #[arbitrary(default)]
        cached: u8,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        items: Vec<u32>,
    }

    struct Aliased {
        #[serde(alias = "a")]
        first: u16,
        second: i64,
    }

    #[serde(tag = "kind")]
    enum Tagged {
        Stop,
        Move { to: i32, by: Option<char> },
        Order(Order),
        Blob { bytes: Vec<u8> },
        #[serde(other)]
        Other,
    }

    #[serde(tag = "kind", content = "body")]
    enum Adjacent {
        Stop,
        Pair(u8, String),
        Maybe(Option<u64>),
        Move { to: u128 },
    }

    #[serde(untagged)]
    enum Untagged {
        Nothing,
        Small(u8),
        Large(u64),
        Huge(i128),
        Text(String),
        Point { x: i16, y: i16 },
        List(Vec<Untagged>),
    }

    struct Query {
        text: String,
        #[serde(flatten)]
        order: Aliased,
        #[serde(flatten)]
        rest: BTreeMap<String, Adjacent>,
    }

    #[serde(transparent)]
    struct Transparent {
        inner: Vec<(u8, Role)>,
    }

    struct Marker;

    /// Its conversion panics on anything that was not made from one.
    #[serde(from = "String", into = "String")]
    struct Decimal(u32);

    #[serde(try_from = "u32", into = "u32")]
    struct Even(#[arbitrary(with = |u: &mut Unstructured| Ok(u.arbitrary::<u32>()? & !1))] u32);

    struct Patch {
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        name: Option<Option<u8>>,
        #[serde(with = "hex")]
        key: u64,
    }

    enum Expression {
        Add(Box<Expression>, Box<Expression>),
        Not { inner: Box<Expression> },
        Number(i32),
    }

    struct Small {
        a: u64,
        b: i32,
        c: Option<u32>,
    }

    /// It owns nothing, and at full width takes both lines of a cell.
    struct Medium {
        small: Small,
        digest: [u8; 20],
        nonce: [u8; 12],
        last: i64,
    }

    /// It has such a size too, and is written as a sequence.
    #[serde(from = "Vec<u64>", into = "Vec<u64>")]
    struct Bounded([u64; 8]);

    struct Blobs {
        first: Vec<u8>,
        more: Vec<Vec<u8>>,
        boxed: Option<Box<[u8]>>,
        queue: VecDeque<u8>,
        #[arbitrary(with = |u: &mut Unstructured| Ok(vec![u.arbitrary()?; u.int_in_range(0..=5000)?]))]
        long: Vec<u8>,
    }

    /// Arrays of bytes that are moved whole, and others that are not.
    struct Arrays {
        digest: [u8; 32],
        nonce: Option<[u8; 12]>,
        keys: Vec<[u8; 16]>,
        boxed: Box<[u8; 20]>,
        odd: [u8; 13],
        signed: [i8; 16],
    }

    enum Leaf {
        Role(Role),
        Order(Order),
        Aliased(Aliased),
        Tagged(Tagged),
        Adjacent(Adjacent),
        Untagged(Untagged),
        Query(Query),
        Transparent(Transparent),
        Converted(Decimal, Even, NonZeroU32),
        Patch(Patch),
        Expression(Expression),
        Blobs(Blobs),
        Arrays(Arrays),
        Readable(IpAddr, Duration),
        Hashed(HashMap<String, Marker>, HashSet<i16>),
        Json(#[arbitrary(with = |u: &mut Unstructured| any_json(u, 3))] Value),
        Exact(Exact),
    }

    /// What JSON has no form for.
    enum Exact {
        Keys(BTreeMap<(u8, Option<bool>), ()>),
        Wide(u128, i128),
        Floats(Bits<f32>, Bits<f64>),
        Options(Option<Option<Option<()>>>),
    }

    /// Each way in which one type holds another.
    enum Holder {
        Bare(Leaf),
        List(Vec<Leaf>, u8),
        Sparse(Sparse),
        Flattened(Flattened),
        Tagged(TaggedHolder),
        Untagged(UntaggedHolder),
    }

    /// Its absent field forces the self-describing form, with no buffering.
    struct Sparse {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[arbitrary(default)]
        absent: Option<u8>,
        leaf: Leaf,
    }

    struct Flattened {
        #[serde(flatten)]
        inner: Sparse,
    }

    #[serde(tag = "type")]
    enum TaggedHolder {
        One { leaf: Leaf },
    }

    #[serde(untagged)]
    enum UntaggedHolder {
        Flag(bool),
        Leaf(Leaf),
    }

    #[serde(untagged)]
    enum Twins {
        Left(u32),
        Right(u32),
    }
}

/// A float that is equal only to the same bits.
#[derive(Arbitrary, Clone, Debug, Serialize, Deserialize)]
struct Bits<F>(F);

impl<F: bytemuck::Pod> PartialEq for Bits<F> {
    fn eq(&self, other: &Self) -> bool {
        bytemuck::bytes_of(&self.0) == bytemuck::bytes_of(&other.0)
    }
}

impl From<String> for Decimal {
    fn from(text: String) -> Self {
        Self(text.parse().unwrap())
    }
}

impl From<Decimal> for String {
    fn from(number: Decimal) -> Self {
        number.0.to_string()
    }
}

impl TryFrom<u32> for Even {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        (number & 1 == 0).then_some(Self(number)).ok_or("odd")
    }
}

impl From<Even> for u32 {
    fn from(even: Even) -> Self {
        even.0
    }
}

fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<u8>>, D::Error> {
    Option::deserialize(from).map(Some)
}

mod hex {
    use super::*;

    pub fn serialize<S: Serializer>(number: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{number:x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        u64::from_str_radix(<&str>::deserialize(from)?, 16).map_err(serde::de::Error::custom)
    }
}

fn any_json(u: &mut Unstructured, depth: u32) -> arbitrary::Result<Value> {
    Ok(match u.int_in_range(0..=if depth == 0 { 5 } else { 7 })? {
        0 => Value::Null,
        1 => json!(u.arbitrary::<bool>()?),
        2 => json!(u.arbitrary::<u64>()?),
        3 => json!(u.arbitrary::<i64>()?),
        4 => json!(u.arbitrary::<f64>()?),
        5 => json!(u.arbitrary::<String>()?),
        6 => json!([any_json(u, depth - 1)?, any_json(u, depth - 1)?]),
        _ => json!({ u.arbitrary::<String>()?: any_json(u, depth - 1)?, "": {}, "list": [] }),
    })
}

/// Writes its contents only to a compact format.
#[derive(Debug, PartialEq)]
struct Masked(String);

impl Serialize for Masked {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let text = if to.is_human_readable() { "***" } else { &self.0 };
        to.serialize_str(text)
    }
}

impl<'de> Deserialize<'de> for Masked {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Handles {
    Many {
        #[serde(flatten)]
        by_name: BTreeMap<String, (NamesRef, Option<NamesRef>)>,
    },
    One(NamesRef),
}

/// Its `Deserialize` is written by hand, and reads only a sequence.
#[derive(Debug, PartialEq, Serialize)]
struct ByPosition {
    first: u32,
    second: u32,
}

impl<'de> Deserialize<'de> for ByPosition {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> serde::de::Visitor<'de> for Fields {
            type Value = ByPosition;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("two numbers")
            }

            fn visit_seq<A: serde::de::SeqAccess<'de>>(
                self,
                mut seq: A,
            ) -> Result<ByPosition, A::Error> {
                let mut next = || seq.next_element()?.ok_or(serde::de::Error::custom("too short"));
                Ok(ByPosition { first: next()?, second: next()? })
            }
        }
        from.deserialize_struct("ByPosition", &["first", "second"], Fields)
    }
}

impl From<Vec<u64>> for Bounded {
    fn from(words: Vec<u64>) -> Self {
        Self(words.try_into().unwrap_or_default())
    }
}

impl From<Bounded> for Vec<u64> {
    fn from(bounded: Bounded) -> Self {
        bounded.0.into()
    }
}

macro_rules! echo {
    ($($method:ident: $type:ty,)*) => {
        #[fastsgx::interface]
        trait Echo {
            $(async fn $method(&self, value: $type) -> $type { value })*
        }
    };
}

echo! {
    holder: Holder,
    small: Small,
 medium: Medium,
 bounded: Bounded,
 role: Role,
    even: Even,
    twins: Twins,
    by_position: ByPosition,
    masked: Masked,
    socket: SocketAddrV6,
    raw: Box<RawValue>,
    handles: Handles,
    mixed: (Vec<u8>, Order, Vec<u8>, Blobs),
}

impl Echo for () {}

fn with_echo(test: impl FnOnce(EchoRef)) {
    let (_dog, runtime) = (watchdog(), test_helpers::patient().build().unwrap());
    test(EchoRef::serve(&runtime, ()).unwrap());
}

fn generate<T: for<'a> Arbitrary<'a>>(seed: u64) -> T {
    let mut random = Rng::with_seed(seed);
    // The extremes, which NaNs and limits are made of, come often.
    let byte = || [0, 0xff, 0x7f, random.u8(..)][random.usize(..12).min(3)];
    let mut bytes = std::iter::repeat_with(byte);
    // A recursive type may run out of bytes.
    loop {
        if let Ok(value) =
            T::arbitrary(&mut Unstructured::new(&Vec::from_iter(bytes.by_ref().take(160))))
        {
            return value;
        }
    }
}

/// Whether `holder` must arrive. serde's buffer has no 128-bit integers, whatever the format.
fn must_arrive(holder: &Holder) -> bool {
    let json = serde_json::to_string(holder).ok();
    let survives_json =
        json.and_then(|json| serde_json::from_str(&json).ok()).as_ref() == Some(holder);
    match holder {
        Holder::Bare(Leaf::Exact(_)) | Holder::Sparse(Sparse { leaf: Leaf::Exact(_), .. }) => true,
        Holder::Flattened(Flattened { inner: Sparse { leaf: Leaf::Exact(exact), .. } })
        | Holder::Tagged(TaggedHolder::One { leaf: Leaf::Exact(exact) })
        | Holder::Untagged(UntaggedHolder::Leaf(Leaf::Exact(exact))) => {
            !matches!(exact, Exact::Wide(..))
        }
        _ => survives_json,
    }
}

#[test]
fn what_survives_json_arrives_equal_and_nothing_arrives_changed() {
    with_echo(|echo| {
        let (mut arrived, mut refused) = (0, 0);
        for seed in 0..10_000 {
            let sent: Holder = generate(seed);
            match echo.holder(sent.clone()).wait() {
                Ok(back) => {
                    assert_eq!(back, sent, "seed {seed}");
                    arrived += 1;
                }
                Err(error) => {
                    assert!(!must_arrive(&sent), "seed {seed}: {sent:?}: {error}");
                    let blames_the_value = matches!(
                        error,
                        Error::Call { failure: Failure::NotPreserved | Failure::Unencodable, .. }
                    );
                    assert!(blames_the_value, "seed {seed}: {sent:?}: {error}");
                    refused += 1;
                }
            }
        }
        assert!(arrived > 8000 && refused > 100, "{arrived} arrived, {refused} were refused");
    });
}

#[test]
fn small_values_and_values_of_both_forms_among_bulk_bytes_arrive_equal() {
    with_echo(|echo| {
        for seed in 0..500 {
            let small: Small = generate(seed);
            assert_eq!(echo.small(small.clone()).wait(), Ok(small));
            let bytes = vec![7; seed as usize % 150];
            let mixed = (bytes.clone(), generate(seed), bytes, generate(seed + 1));
            assert_eq!(echo.mixed(mixed.clone()).wait(), Ok(mixed));
        }
    });
}

#[test]
fn medium_values_arrive_equal_whether_or_not_they_have_a_wide_form() {
    with_echo(|echo| {
        for seed in 0..500 {
            let (medium, bounded): (Medium, Bounded) = generate(seed);
            assert_eq!(echo.medium(medium.clone()).wait(), Ok(medium.clone()));
            assert_eq!(echo.medium(medium.clone()).start().unwrap().wait(), Ok(medium));
            assert_eq!(echo.bounded(bounded.clone()).wait(), Ok(bounded));
        }
    });
}

#[test]
fn what_only_a_readable_form_holds_arrives() {
    with_echo(|echo| {
        let scoped: SocketAddrV6 = "[fe80::1%3]:80".parse().unwrap();
        assert_eq!(echo.socket(scoped).wait(), Ok(scoped));
        let raw = RawValue::from_string("[1,  2]".into()).unwrap();
        assert_eq!(echo.raw(raw).wait().unwrap().get(), "[1,  2]");
    });
}

#[test]
fn a_struct_that_reads_its_fields_only_by_position_arrives() {
    let value = || ByPosition { first: 1, second: 2 };
    with_echo(|echo| assert_eq!(echo.by_position(value()).wait(), Ok(value())));
}

#[test]
fn a_value_that_cannot_arrive_equal_fails_its_call() {
    #[track_caller]
    fn assert_fails<T: std::fmt::Debug>(result: fastsgx::Result<T>, with: Failure, name: &str) {
        let error = result.unwrap_err();
        assert!(matches!(error, Error::Call { failure, .. } if failure == with), "{error}");
        assert_says(error, &[name]);
    }
    with_echo(|echo| {
        assert_fails(echo.role(Role::Unset).wait(), Failure::Unencodable, "role");
        assert_fails(echo.even(Even(1)).wait(), Failure::Undecodable, "even");
        assert_fails(echo.twins(Twins::Right(1)).wait(), Failure::NotPreserved, "Twins");
        assert_eq!(echo.twins(Twins::Left(1)).wait(), Ok(Twins::Left(1)));
        assert_fails(echo.masked(Masked("key".into())).wait(), Failure::NotPreserved, "Masked");
    });
}

#[test]
fn handles_inside_untagged_and_flattened_types_reach_their_actors() {
    let (_dog, (runtime, enclave)) = (watchdog(), load());
    let echo = EchoRef::serve(&runtime, ()).unwrap();
    let [five, six] = [5, 6].map(|id| NamesRef::spawn(&enclave, id, "", 0).unwrap().unwrap());
    let by_name = [("both".into(), (Clone::clone(&five), Some(Clone::clone(&six))))].into();
    let many = Handles::Many { by_name };
    assert_eq!(echo.handles(many.clone()).wait(), Ok(many));
    let Ok(Handles::One(back)) = echo.handles(Handles::One(Clone::clone(&six))).wait() else {
        panic!("it arrived as another variant");
    };
    assert_eq!(back.id().wait(), Ok(6));
}
