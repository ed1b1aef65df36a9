#[fastsgx::interface]
trait Counter {
    async fn count(&self) -> u64;
    async fn small(&self) -> u8;
}

struct Front(CounterRef);

impl Counter for Front {
    async fn count(&self) -> u64 {
        self.0.small().forward().await
    }

    async fn small(&self) -> u8 {
        self.0.count().tell().ok();
        0
    }
}

fn main() {}
