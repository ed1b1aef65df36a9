//! The actor that enclaves ask for quotes.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fastsgx::Handle;
use fastsgx_host::Runtime;
use fastsgx_tls::__private::{Quoter, QuoterRef};
use fastsgx_verify::__private::platform_of;
use fastsgx_verify::Collateral;

use crate::blocking::Blocking;
use crate::cache::Cache;
use crate::platform::Platform;
use crate::Error;

/// Serves the quotes of `platform` to the enclaves of `runtime`.
pub fn serve(runtime: &Runtime, platform: impl Platform) -> Result<(), Error> {
    platform.target()?;
    let (quotes, collateral) =
        (Blocking::start("fastsgx-quotes")?, Blocking::start("fastsgx-collateral")?);
    QuoterRef::serve(runtime, Service { platform: Arc::new(platform), quotes, collateral })?
        .detach();
    Ok(())
}

/// Fetching collateral may wait for the network, so it has another thread than quoting.
struct Service {
    platform: Arc<dyn Platform>,
    quotes: Blocking<()>,
    collateral: Blocking<Cache>,
}

impl Quoter for Service {
    async fn target(&self) -> Result<[u8; 512], String> {
        let platform = Arc::clone(&self.platform);
        self.quotes.run(move |()| platform.target()).await
    }

    async fn quote(&self, report: [u8; 432]) -> Result<Vec<u8>, String> {
        let platform = Arc::clone(&self.platform);
        self.quotes.run(move |()| platform.quote(&report)).await
    }

    async fn collateral(&self, quote: &[u8]) -> Result<(Collateral, Duration), String> {
        let (platform, model) = (Arc::clone(&self.platform), platform_of(quote));
        let get = move |cache: &mut Cache| {
            let (fmspc, authority) =
                model.ok_or(Error::Unreadable("a quote with a platform certificate"))?;
            let now = UNIX_EPOCH.elapsed().unwrap_or_default();
            cache.get(now, || platform.collateral(fmspc, authority))
        };
        self.collateral.run(get).await
    }
}
