mod unknown {
    fastsgx::enclave! { log: Warn, workers: 4 }
}

mod repeated {
    fastsgx::enclave! { log: Off, max_actors: 4, log: Trace }
}

mod too_many {
    fastsgx::enclave! { max_actors: 32_767 }
}

mod namesakes {
    mod one {
        #[fastsgx::interface(path = "vault::Store")]
        pub trait Store {}
        impl Store for u8 {}
    }

    mod other {
        #[fastsgx::interface(path = "vault::Store")]
        pub trait Store {}
        impl Store for u16 {}
    }

    fastsgx::enclave! { actors: [u8 as one::Store, u16 as other::Store] }
}

fn main() {}
