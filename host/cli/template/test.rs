use enclave::CounterRef;
use fastsgx_host::Runtime;

#[test]
fn each_counter_keeps_its_own_total() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&enclave::ENCLAVE)?;
    let (first, second) = (CounterRef::spawn(&enclave)?, CounterRef::spawn(&enclave)?);

    assert_eq!(first.add(2).wait()?, 2);
    assert_eq!(second.add(5).wait()?, 5);
    assert_eq!(first.add(1).wait()?, 3);
    Ok(())
}
