use fastsgx::Filter;
use fastsgx_host::Runtime;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&echo::ENCLAVE)?; // enclaves count from 1; the host is 0
    let thread = enclave.new_worker()?;
    let mut me = runtime.worker()?; // this thread, as a worker of the host

    me.send(enclave.id(), 7, 41)?;
    let reply = me.recv(Filter::ANY.from(enclave.id()).id(7))?;
    assert_eq!(reply.word, 42);
    thread.stop()?;
    Ok(())
}
