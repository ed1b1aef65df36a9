#[fastsgx::interface]
trait Store {}

struct Vault;

impl Store for Vault {}

fastsgx::enclave! { actors: [Vault as Store] }

fn main() {}
