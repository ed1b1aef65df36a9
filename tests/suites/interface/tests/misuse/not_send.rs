#[fastsgx::interface]
trait Counter {
    async fn count(&self) -> u64;
}

struct Local;

impl Counter for Local {
    async fn count(&self) -> u64 {
        let count = std::rc::Rc::new(1);
        fastsgx::yield_now().await;
        *count
    }
}

fn main() {}
