use fastsgx_host::Runtime;
use vault::StoreRef;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&vault::ENCLAVE)?;
    let store = StoreRef::spawn(&enclave)?;

    // The host sees arguments and replies, but not the actor's state.
    store.put(7, b"hello".to_vec()).tell()?; // returns once queued
    let value = store.get(7).wait()?; // or `.await`, under any executor
    assert_eq!(value.as_deref(), Some(&b"hello"[..]));
    Ok(())
}
