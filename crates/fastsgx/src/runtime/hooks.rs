//! What an extension can have a side's workers run. Each hook is compiled only with its extension.

#[cfg(feature = "io")]
pub(crate) mod io;

#[derive(Default)]
pub(crate) struct Hooks {
    /// The hook, and its type to know it by.
    #[cfg(feature = "bundle")]
    before_sleep: spin::Once<(core::any::TypeId, fn())>,
    #[cfg(feature = "io")]
    io_receiver: spin::Once<alloc::sync::Weak<dyn io::IoReceiver>>,
}

/// Work that a side's workers do whenever they are about to sleep.
#[cfg(feature = "bundle")]
pub trait BeforeSleep: 'static {
    /// Does the work.
    fn run();
}

#[cfg(feature = "bundle")]
impl Hooks {
    /// Makes `H` the side's hook, if it is not that already. Fails if the side has another.
    pub(crate) fn set_before_sleep<H: BeforeSleep>(&self) -> crate::Result<()> {
        let id = core::any::TypeId::of::<H>();
        let (registered, _) = self.before_sleep.call_once(|| (id, H::run));
        (*registered == id).then_some(()).ok_or(crate::error::MISUSED)
    }

    pub(crate) fn has_before_sleep(&self) -> bool {
        self.before_sleep.is_completed()
    }

    pub(crate) fn run_before_sleep(&self) {
        if let Some((_, hook)) = self.before_sleep.get() {
            hook();
        }
    }
}

#[cfg(all(test, feature = "bundle"))]
mod tests {
    use super::*;

    struct Hook<const NUMBER: u8>;

    impl<const NUMBER: u8> BeforeSleep for Hook<NUMBER> {
        fn run() {}
    }

    #[test]
    fn the_same_hook_can_be_set_again_and_another_cannot() {
        let hooks = Hooks::default();
        assert_eq!(hooks.set_before_sleep::<Hook<1>>(), Ok(()));
        assert_eq!(hooks.set_before_sleep::<Hook<1>>(), Ok(()));
        assert!(hooks.set_before_sleep::<Hook<2>>().is_err());
    }
}
