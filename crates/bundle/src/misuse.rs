//! What must not compile. Each case is the first with one line changed.

/// The interface of every case.
macro_rules! case {
    ($name:ident $fence:literal $attribute:literal $line:literal) => {
        #[doc = concat!("```", $fence, "
use fastsgx_bundle::{Builder, Graphs, Lru};
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Receipt(u64);
#[fastsgx::interface(with(Graphs))]
pub trait Shop {
    ", $attribute, "
    async fn price(&self, item: u32) -> u64;
    async fn pay(&mut self, amount: u64);
}
fn buy(shop: &ShopRef) -> fastsgx_bundle::Result<()> {
    let g = Builder::<ShopRef>::new();
    let (calls, item) = (g.actor(), g.input::<u32>());
    let graph = g.build(item, calls.price(item))?;
    ", $line, "
    Ok(())
}
```")]
        mod $name {}
    };
}

case!(sound "" "async fn receipt(&self) -> Receipt; #[fastsgx(memoize = Lru<8>)]" "calls.pay(calls.price(item)); let _: u64 = graph.run(shop, 1).wait()?;");
case!(argument_of_another_type "compile_fail,E0277" "" "calls.pay(item);");
case!(comparison_across_types "compile_fail,E0277" "" "item.lt(calls.price(item));");
case!(equality_without_partial_eq "compile_fail,E0599" "async fn receipt(&self) -> Receipt;" "calls.receipt().eq(calls.receipt());");
case!(condition_that_is_no_bool "compile_fail,E0308" "" "g.if_(item, || ());");
case!(branches_of_two_types "compile_fail,E0308" "" "g.if_else(item.eq(0), || item, || calls.price(item));");
case!(input_of_another_type "compile_fail,E0277" "" "let _ = graph.run(shop, 1u64);");
case!(output_of_another_type "compile_fail,E0308" "" "let _: u32 = graph.run(shop, 1).wait()?;");
case!(memoized_and_attested "compile_fail" "#[fastsgx(attested, memoize = Lru<8>)]" "");
case!(manual_invalidation_of_a_shared_method "compile_fail" "#[fastsgx(memoize = Lru<8>, manual_invalidation)]" "");
case!(manual_invalidation_with_no_cache "compile_fail" "#[fastsgx(manual_invalidation)] async fn sell(&mut self);" "");
case!(memoized_and_exclusive "compile_fail" "#[fastsgx(memoize = Lru<8>)] async fn sell(&mut self);" "");
