mod unknown {
    fastsgx::enclave! { log: Warn, workers: 4 }
}

mod repeated {
    fastsgx::enclave! { log: Off, max_actors: 4, log: Trace }
}

mod too_many {
    fastsgx::enclave! { max_actors: 32_767 }
}

fn main() {}
