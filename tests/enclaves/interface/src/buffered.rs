//! Methods whose arguments serde reads into a buffer first, and builds from there.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// Any tree. Each level copies the buffer of those below it.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Json {
    Null,
    Number(i64),
    Text(String),
    List(Vec<Json>),
    Map(BTreeMap<String, Json>),
}

/// Takes 2 KiB, on the stack for each level and on the heap for each item.
#[allow(missing_docs, clippy::large_enum_variant)]
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Heavy {
    Null,
    List(Vec<Heavy>),
    Load { load: [[u64; 32]; 8] },
}

/// Has each of the attributes that need a self-describing format.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Event {
    Note {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<Option<String>>,
        #[serde(flatten)]
        rest: BTreeMap<String, Json>,
    },
    Reply {
        to: Box<Event>,
        bytes: Vec<u8>,
    },
}

/// Each method takes one of those.
#[allow(missing_docs)]
#[fastsgx::interface]
pub trait Buffered {
    async fn json(&self, json: Json) -> bool {
        json == Json::Null
    }

    async fn heavy(&self, heavy: Heavy) -> bool {
        matches!(heavy, Heavy::Null)
    }

    async fn event(&self, event: Event) -> Event {
        event
    }
}

/// Has only the default methods.
#[derive(Default)]
pub struct BufferedActor;

impl Buffered for BufferedActor {}
