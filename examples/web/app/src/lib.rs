//! An axum service that streams each upload through an enclave, and answers with its SHA-256.

use std::collections::VecDeque;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::Router;
use fastsgx::{Error, Failure};
use fastsgx_host::Enclave;
use http_body_util::BodyExt;
use web_enclave::UploadRef;

/// The most bytes in one call.
const CHUNK: usize = 64 << 10;
/// The most chunks of one upload that are in flight. A mailbox counts calls and not bytes, so it is
/// this that bounds an upload's memory, and slows a client that outruns the enclave.
const WINDOW: usize = 4;

type Refusal = (StatusCode, String);

/// The service, whose one route is `POST /digest`.
pub fn router(enclave: Enclave) -> Router {
    Router::new().route("/digest", post(digest)).with_state(enclave)
}

async fn digest(State(enclave): State<Enclave>, mut body: Body) -> Result<String, Refusal> {
    // The handle owns the actor, which so stops however this request ends.
    let upload = UploadRef::spawn_async(&enclave).await.map_err(refusal)?;
    let mut in_flight = VecDeque::with_capacity(WINDOW);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
        let Ok(bytes) = frame.into_data() else { continue };
        for chunk in bytes.chunks(CHUNK) {
            in_flight.push_back(upload.write(chunk).start_async().await.map_err(refusal)?);
            if in_flight.len() == WINDOW {
                in_flight.pop_front().expect("the window is full").await.map_err(refusal)?;
            }
        }
    }
    for write in in_flight {
        write.await.map_err(refusal)?;
    }
    let digest = upload.digest().await.map_err(refusal)?;
    Ok(digest.map(|byte| format!("{byte:02x}")).concat() + "\n")
}

fn refusal(error: Error) -> Refusal {
    let status = match error {
        Error::Call { failure: Failure::TooManyActors, .. } => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, format!("{error}\n"))
}
