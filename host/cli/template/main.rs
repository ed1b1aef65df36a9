use enclave::CounterRef;
use fastsgx_host::Runtime;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&enclave::ENCLAVE)?;
    let counter = CounterRef::spawn(&enclave)?;

    counter.add(40).wait()?;
    let total = counter.add(2).wait()?;
    println!("The total is {total} ({})", runtime.backend());
    Ok(())
}
