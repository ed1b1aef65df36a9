//! A runtime and its enclaves.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use fastsgx_host::{Enclave, Runtime};
use fastsgx_host_io::{Access, Addresses, Grants, Server};
use soak_enclave::{KeeperRef, PorterRef};

use crate::{Result, HANG};

/// What a channel or a mailbox holds: few enough that they fill.
pub const CAPACITY: usize = 64;
/// How many workers serve a busy side's actors.
const WORKERS: RangeInclusive<usize> = 1..=3;

/// One enclave, with two plain workers and the actors that last as long as it does.
pub struct Site {
    /// The enclave.
    pub enclave: Enclave,
    /// Its keeper.
    pub keeper: KeeperRef,
    /// Its porter.
    pub porter: PorterRef,
    /// What serves its I/O, until it has ended.
    server: Mutex<Option<Server>>,
    /// Set before the soak does anything to end it.
    doomed: AtomicBool,
}

impl Site {
    /// Loads an enclave that may use the loopback address and `folder`.
    fn load(runtime: &Runtime, folder: &Path) -> Result<Arc<Self>> {
        let enclave = runtime.load(&soak_enclave::ENCLAVE)?;
        enclave.set_workers(WORKERS)?;
        enclave.set_fallback(enclave.id().get() % 2 == 0);
        (0..2).try_for_each(|_| enclave.new_worker().map(drop))?;
        let local = Addresses::any_port(Ipv4Addr::LOCALHOST);
        let grants = Grants::new().listen(local).connect(local).bind_udp(local).send_to(local);
        let grants = grants.dir("files", folder, Access::ReadWrite).linger(HANG);
        let server = Mutex::new(Some(fastsgx_host_io::serve(runtime, &enclave, grants)?));
        let (keeper, porter) = (KeeperRef::spawn(&enclave)?, PorterRef::spawn(&enclave)??);
        Ok(Arc::new(Self { enclave, keeper, porter, server, doomed: false.into() }))
    }

    /// Whether the soak has set out to end this enclave.
    pub fn is_doomed(&self) -> bool {
        self.doomed.load(SeqCst)
    }

    /// Waits until the enclave has ended, and all that it had open is closed.
    pub fn join(&self) {
        self.server.lock().unwrap().take().into_iter().for_each(Server::join);
    }
}

/// A runtime, with enclaves that last as long as it does and others that are replaced.
pub struct World {
    /// The runtime.
    pub runtime: Runtime,
    /// Where the enclaves keep files.
    pub folder: PathBuf,
    /// The enclaves, with the lasting ones first.
    sites: Mutex<Vec<Arc<Site>>>,
    /// How many of them last.
    lasting: usize,
}

impl World {
    /// Starts a runtime with this many lasting enclaves.
    pub fn new(folder: &Path, lasting: usize) -> Result<Self> {
        // An ending that needs its deadline is a hang.
        let settings = Runtime::builder().shutdown_timeout(HANG * 100);
        let runtime = settings.channel_capacity(CAPACITY).build()?;
        let sites = (0..lasting).map(|_| Site::load(&runtime, folder));
        let sites = Mutex::new(sites.collect::<Result<_>>()?);
        Ok(Self { runtime, folder: folder.into(), sites, lasting })
    }

    /// Runs `work` with two passing enclaves and room for more workers, and then takes those away
    /// again, so that what is left does not depend on how busy the machine was.
    pub fn open_for(&self, work: impl FnOnce()) -> Result {
        self.set_workers(WORKERS)?;
        for _ in 0..2 {
            self.sites.lock().unwrap().push(Site::load(&self.runtime, &self.folder)?);
        }
        work();
        for site in self.sites.lock().unwrap().split_off(self.lasting) {
            site.enclave.status()?;
            site.enclave.unload()?;
            site.join();
        }
        self.set_workers(1..=1)
    }

    /// Sets how many workers serve the actors of each side.
    fn set_workers(&self, count: RangeInclusive<usize>) -> Result {
        let sites = self.sites.lock().unwrap();
        sites.iter().try_for_each(|site| site.enclave.set_workers(count.clone()))?;
        Ok(self.runtime.set_workers(count)?)
    }

    /// Any of the enclaves.
    pub fn pick(&self, random: &mut Rng) -> Arc<Site> {
        let sites = self.sites.lock().unwrap();
        Arc::clone(&sites[random.usize(..sites.len())])
    }

    /// Replaces a passing enclave, and returns it for the caller to end. Others may be using it.
    pub fn doom(&self, random: &mut Rng) -> Result<Arc<Site>> {
        let fresh = Site::load(&self.runtime, &self.folder)?;
        let mut sites = self.sites.lock().unwrap();
        let place = random.usize(self.lasting..sites.len());
        sites[place].doomed.store(true, SeqCst);
        Ok(std::mem::replace(&mut sites[place], fresh))
    }

    /// Shuts the runtime down. Fails if an enclave has ended unasked.
    pub fn end(self) -> Result {
        let sites = self.sites.into_inner()?;
        sites.iter().try_for_each(|site| site.enclave.status())?;
        self.runtime.shutdown()?;
        sites.iter().for_each(|site| site.join());
        Ok(())
    }
}
