// SPDX-License-Identifier: GPL-2.0

//! Sending numbered frames.
//!
//! While a write is under way, configfs makes `rmdir` wait, and everyone else behind that. So the
//! writer sends for a short time only, and leaves the rest to a thread.

use crate::sequence;
use kernel::{
    kthread::Kthread,
    net::port::Batch,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        new_mutex,
        Arc,
        Mutex, //
    },
    time::{
        Delta,
        Instant,
        Monotonic, //
    }, //
};

const WRITERS_TURN: Delta = Delta::from_secs(1);
/// So many frames go between two looks at the clock and at signals, however small the batches are.
const STEP: u64 = 256;

/// Where the frames go.
pub(crate) trait Output: Send + 'static {
    /// Returns the most frames to send together, which is at least one.
    fn batch_len(&self) -> usize;

    /// Tells whether all of the frames reached the driver.
    fn send(&self, frames: Batch) -> bool;
}

/// How far the numbers have come. One task at a time changes it, and any may read it.
pub(crate) struct Progress {
    next: Atomic<u64>,
    pending: Atomic<u64>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self {
            next: Atomic::new(0),
            pending: Atomic::new(0),
        }
    }

    /// Returns the number of the next frame.
    pub(crate) fn next(&self) -> u64 {
        self.next.load(Relaxed)
    }

    /// Returns how many frames are still to go.
    pub(crate) fn pending(&self) -> u64 {
        self.pending.load(Relaxed)
    }

    /// Sends some whole batches, and tells whether there is more. An error cancels the rest.
    fn step(&self, output: &impl Output) -> Result<bool> {
        let size = output.batch_len() as u64;
        let count = self.pending().min(STEP.next_multiple_of(size));
        let sent = self.send(count, size, output);
        let pending = sent.map_or(0, |()| self.pending() - count);
        self.pending.store(pending, Relaxed);
        sent.map(|()| pending > 0)
    }

    /// Sends `count` frames, `size` at a time.
    fn send(&self, count: u64, size: u64, output: &impl Output) -> Result {
        let mut next = self.next();
        let end = next + count;
        while next < end {
            let numbers = next..next + size.min(end - next);
            next = numbers.end;
            let mut batch = Batch::new();
            for number in numbers {
                batch.push_bytes(&sequence::frame(number), GFP_KERNEL)?;
            }
            self.next.store(next, Relaxed);
            if !output.send(batch) {
                return Err(EIO);
            }
        }
        Ok(())
    }
}

/// The right to change a [`Progress`], and the thread that has borrowed it, if any.
pub(crate) struct Generator {
    progress: Arc<Progress>,
    /// The thread holds the mutex during each step, and takes none once that says `false`.
    thread: Option<(Kthread, Arc<Mutex<bool>>)>,
    /// No frame that is still to go has this number or a higher one.
    end: u64,
}

impl Generator {
    pub(crate) fn new(progress: Arc<Progress>) -> Self {
        Self {
            progress,
            thread: None,
            end: 0,
        }
    }

    /// Cancels the frames that are still to go.
    pub(crate) fn stop(&mut self) {
        self.thread = None;
        self.progress.pending.store(0, Relaxed);
    }

    /// Sends `count` frames, after those that are still to go.
    pub(crate) fn add(
        &mut self,
        count: u64,
        output: impl Output,
        module: &'static ThisModule,
    ) -> Result {
        let progress = self.progress.clone();
        let end = if progress.pending() > 0 {
            self.end
        } else {
            progress.next()
        };
        self.end = end.checked_add(count).ok_or(ERANGE)?;
        if let Some((_thread, may_step)) = self.thread.take() {
            // Stopping the thread within a step would fail that, and so cancel the rest.
            *may_step.lock() = false;
        }
        progress.pending.store(progress.pending() + count, Relaxed);

        let start = Instant::<Monotonic>::now();
        while start.elapsed() < WRITERS_TURN {
            if current!().signal_pending() {
                self.stop();
                return Err(EINTR);
            }
            if !progress.step(&output)? {
                return Ok(());
            }
        }
        let thread = Arc::pin_init(new_mutex!(true), GFP_KERNEL).and_then(|ours| {
            let its = ours.clone();
            // Any error ends the thread.
            let step = move || {
                let may_step = its.lock();
                let has_more = *may_step && progress.step(&output)?;
                has_more.then_some(()).ok_or(ENODATA)
            };
            Ok((Kthread::spawn(c"rust_fwd/gen", module, step)?, ours))
        });
        self.thread = Some(thread.inspect_err(|_| self.stop())?);
        Ok(())
    }
}
