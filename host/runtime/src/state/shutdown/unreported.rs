//! What ended enclaves have left for an unload or the shutdown to wait for, and to report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastsgx::EnclaveId;

use crate::{Abandoned, Helper};

/// The most enclaves whose losses are kept apart. A program may load and lose any number.
const MAX_ENCLAVES: usize = 256;

#[derive(Default)]
pub(crate) struct Unreported {
    losses: BTreeMap<EnclaveId, Abandoned>,
    /// The sum of those that no longer fit in `losses`.
    older: Abandoned,
    /// The latest enclaves whose end has failed a call.
    told: BTreeSet<EnclaveId>,
    helpers: Vec<(EnclaveId, Arc<Helper>)>,
}

impl Unreported {
    pub(crate) fn add_losses(&mut self, enclave: EnclaveId, lost: Abandoned) {
        if !lost.is_empty() {
            self.losses.insert(enclave, lost);
        }
        if self.losses.len() > MAX_ENCLAVES {
            self.older.add(self.losses.pop_first().unwrap_or((enclave, Abandoned::default())).1);
        }
    }

    pub(crate) fn take_losses(&mut self, enclave: EnclaveId) -> Abandoned {
        self.losses.remove(&enclave).unwrap_or_default()
    }

    pub(crate) fn note_caller_told(&mut self, enclave: EnclaveId) {
        self.told.insert(enclave);
        if self.told.len() > MAX_ENCLAVES {
            self.told.pop_first();
        }
    }

    /// As `take_losses`, but leaves for the shutdown a failure that has gone to a caller, unless calls that
    /// were waiting went with it.
    pub(super) fn take_untold_losses(&mut self, enclave: EnclaveId) -> Abandoned {
        let is_known = |lost: &Abandoned| lost.calls == 0 && lost.failed_tells == 0;
        match self.told.contains(&enclave) && self.losses.get(&enclave).is_some_and(is_known) {
            true => Abandoned::default(),
            false => self.take_losses(enclave),
        }
    }

    pub(super) fn take_all_losses(&mut self) -> Abandoned {
        let mut all = std::mem::take(&mut self.older);
        std::mem::take(&mut self.losses).into_values().for_each(|lost| all.add(lost));
        all
    }

    pub(crate) fn add_helper(&mut self, enclave: EnclaveId) -> Arc<Helper> {
        let helper = Arc::new(Helper::new());
        self.helpers.retain(|(_, helper)| !helper.has_succeeded());
        self.helpers.push((enclave, Arc::clone(&helper)));
        helper
    }

    /// Tells the helpers of `enclave` that its unload has begun.
    pub(crate) fn await_helpers(&self, enclave: EnclaveId) {
        let theirs = self.helpers.iter().filter(|&&(of, _)| of == enclave);
        theirs.for_each(|(_, helper)| helper.report(|progress| progress.is_awaited = true));
    }

    pub(super) fn take_helpers(&mut self, of: impl Fn(EnclaveId) -> bool) -> Vec<Arc<Helper>> {
        let (taken, kept): (Vec<_>, _) =
            std::mem::take(&mut self.helpers).into_iter().partition(|&(enclave, _)| of(enclave));
        self.helpers = kept;
        taken.into_iter().map(|(_, helper)| helper).collect()
    }
}
