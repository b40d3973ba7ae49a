// SPDX-License-Identifier: GPL-2.0

//! A thread that serves a port.
//!
//! C header: [`include/linux/kthread.h`](srctree/include/linux/kthread.h)

use crate::{
    bindings,
    error::from_err_ptr,
    prelude::*,
    sync::aref::ARef,
    task::Task,
    types::ScopeGuard,
    ThisModule, //
};

type Step = KBox<dyn FnMut() -> Result + Send>;

/// A kernel thread that repeats one step, until the step fails or this is dropped.
///
/// Dropping it interrupts a [`Port::receive`](super::Port::receive) in the step, and waits for the
/// thread. Until then the module cannot be unloaded, so leaking it leaves no code dangling.
///
/// # Examples
///
/// ```
/// use kernel::{net::port::Poller, sync::{Arc, Completion}};
///
/// let done = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
/// let (signal, mut steps) = (done.clone(), 0);
/// let step = move || {
///     steps += 1;
///     if steps == 3 {
///         signal.complete_all();
///     }
///     Ok(())
/// };
/// let module = kernel::module::this_module::<crate::LocalModule>();
/// let poller = Poller::spawn(c"example", module, step)?;
/// done.wait_for_completion();
///
/// // The step is dropped too, and its count with it.
/// drop(poller);
/// assert!(Arc::into_unique_or_drop(done).is_some());
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// - `task` is a kernel thread that nobody has stopped.
/// - `step` is from a `KBox`, and only that thread uses it.
/// - This value owns a count on `module`.
pub struct Poller {
    task: ARef<Task>,
    step: *mut Step,
    module: &'static ThisModule,
}

// SAFETY: The step is `Send`, and any task may stop the thread.
unsafe impl Send for Poller {}

// SAFETY: There is no method on `&Poller`.
unsafe impl Sync for Poller {}

impl Poller {
    /// Starts the thread. `module` is the caller's own.
    ///
    /// Gives [`EBUSY`] during the module's `init`, because a failure of that unloads the module
    /// whatever holds it.
    pub fn spawn(
        name: &CStr,
        module: &'static ThisModule,
        step: impl FnMut() -> Result + Send + 'static,
    ) -> Result<Self> {
        Self::start(name, module, KBox::new(step, GFP_KERNEL)?)
    }

    fn start(name: &CStr, module: &'static ThisModule, step: Step) -> Result<Self> {
        // SAFETY: The pointer of a `ThisModule` is a valid module, or null for built-in code.
        if !module.as_ptr().is_null() && unsafe { bindings::module_is_coming(module.as_ptr()) } {
            return Err(EBUSY);
        }
        let step = KBox::into_raw(KBox::new(step, GFP_KERNEL)?);
        // SAFETY: On failure no thread has the step.
        let step_guard = ScopeGuard::new(|| drop(unsafe { KBox::from_raw(step) }));

        // SAFETY: The pointer of a `ThisModule` is a valid module, or null for built-in code.
        if !unsafe { bindings::try_module_get(module.as_ptr()) } {
            return Err(ENODEV);
        }
        // SAFETY: We took the count above.
        let module_guard = ScopeGuard::new(|| unsafe { bindings::module_put(module.as_ptr()) });

        // SAFETY: The format takes one string. `step` is valid until the thread has been stopped.
        let task = from_err_ptr(unsafe {
            bindings::kthread_create_on_node(
                Some(Self::run),
                step.cast(),
                bindings::NUMA_NO_NODE,
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        step_guard.dismiss();
        module_guard.dismiss();
        // CAST: `Task` is a transparent wrapper.
        // SAFETY: The thread has not been woken, so it cannot have exited.
        let task = ARef::from(unsafe { &*task.cast::<Task>() });
        task.wake_up();
        // INVARIANT: By the steps above.
        Ok(Self { task, step, module })
    }

    /// # Safety
    ///
    /// Only to be the function of the thread, with the poller's step.
    unsafe extern "C" fn run(step: *mut c_void) -> c_int {
        // SAFETY: By the invariant, the step is this thread's until it has been stopped.
        let step = unsafe { &mut *step.cast::<Step>() };
        // SAFETY: This is a kernel thread.
        while !unsafe { bindings::kthread_should_stop() } && step().is_ok() {
            // SAFETY: A kernel thread may sleep.
            unsafe { bindings::cond_resched() };
        }
        0
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        // SAFETY: Our count on the task lets us stop it even if it has exited. After that nothing
        // uses the step, and once the step is dropped we need none of the module's code.
        unsafe {
            bindings::kthread_stop(self.task.as_ptr());
            drop(KBox::from_raw(self.step));
            bindings::module_put(self.module.as_ptr());
        }
    }
}
