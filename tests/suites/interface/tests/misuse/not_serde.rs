struct Opaque;

#[fastsgx::interface]
trait Store {
    async fn put(
        &self,
        key: u64,
        value: Opaque,
    );
}

fn main() {}
