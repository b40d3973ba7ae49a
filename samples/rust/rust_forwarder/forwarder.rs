// SPDX-License-Identifier: GPL-2.0

//! The forwarder, which owns the ports and one thread for each direction.
//!
//! ```text
//! inside --> pipeline --> declassifier --> outside
//! inside <-------------------------------- outside
//! ```
//!
//! What comes from inside is secret. With no outside port, it ends after the pipeline.

use crate::{
    label::{
        Endpoint,
        Frames,
        Labeled,
        Public,
        Secret, //
    },
    pipeline::Pipeline,
    sequence, //
};
use kernel::{
    fmt::Write,
    net::port::{
        Batch,
        Poller, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        new_mutex,
        Arc,
        Mutex, //
    }, //
};

const MAX_BATCH: usize = 256;

/// The right to make secret data public. Only this module can make one.
///
/// It is used on what the pipeline has let through, and for the administrator in configfs.
pub(crate) struct Declassifier(());

const KEY: &Declassifier = &Declassifier(());

/// What the threads share with configfs.
#[pin_data]
struct Shared {
    batch: Atomic<usize>,
    received: Atomic<u64>,
    /// Frames that met a stage that failed or was revoked.
    stopped: Atomic<u64>,
    unsent: Atomic<u64>,
    #[pin]
    pipeline: Pipeline,
}

impl Shared {
    fn receive<L>(&self, from: &Endpoint<L>) -> Result<Frames<L>> {
        let frames = from.receive(self.batch.load(Relaxed))?;
        self.received.add(frames.len() as u64, Relaxed);
        Ok(frames)
    }

    /// Tells whether all of the frames reached the driver.
    fn send<L>(&self, to: &Endpoint<L>, frames: Frames<L>) -> bool {
        let unsent = to.send(frames);
        if unsent > 0 {
            self.unsent.add(unsent as u64, Relaxed);
        }
        unsent == 0
    }

    fn outward(&self, inside: &Endpoint<Secret>, outside: Option<&Endpoint<Public>>) -> Result {
        match (self.pipeline.run(self.receive(inside)?), outside) {
            (Ok(frames), Some(outside)) => _ = self.send(outside, frames.declassify(KEY)),
            (Ok(frames), None) => frames.consume(),
            (Err(count), _) => self.stopped.add(count as u64, Relaxed),
        }
        Ok(())
    }

    fn inward(&self, outside: &Endpoint<Public>, inside: &Endpoint<Secret>) -> Result {
        self.send(inside, self.receive(outside)?.classify());
        Ok(())
    }
}

/// The ports, and the threads that serve them. Dropping this stops those.
struct Wiring {
    _threads: (Poller, Option<Poller>),
    inside: Arc<Endpoint<Secret>>,
    outside: Option<Arc<Endpoint<Public>>>,
}

#[pin_data]
pub(crate) struct Forwarder {
    module: &'static ThisModule,
    shared: Arc<Shared>,
    #[pin]
    wiring: Mutex<Option<Wiring>>,
    /// Held while generating, so that the numbers go out in order and the port stays.
    #[pin]
    generating: Mutex<()>,
    generated: Atomic<u64>,
}

impl Forwarder {
    pub(crate) fn new(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        let shared = pin_init!(Shared {
            batch: Atomic::new(32),
            received: Atomic::new(0),
            stopped: Atomic::new(0),
            unsent: Atomic::new(0),
            pipeline <- Pipeline::new(),
        });
        try_pin_init!(Self {
            module,
            shared: Arc::pin_init(shared, GFP_KERNEL)?,
            wiring <- new_mutex!(None),
            generating <- new_mutex!(()),
            generated: Atomic::new(0),
        })
    }

    /// Takes `INSIDE [OUTSIDE]`, or nothing to let the ports go.
    pub(crate) fn set_ports(&self, text: &str) -> Result {
        let _generating = self.generating.try_lock().ok_or(EBUSY)?;
        let mut wiring = self.wiring.lock();
        let mut names = text.split_ascii_whitespace();
        *wiring = match (names.next(), names.next(), names.next()) {
            (None, ..) => None,
            (_, _, Some(_)) => return Err(EINVAL),
            _ if wiring.is_some() => return Err(EBUSY),
            (Some(inside), outside, None) => Some(self.wire(inside, outside)?),
        };
        Ok(())
    }

    fn wire(&self, inside: &str, outside: Option<&str>) -> Result<Wiring> {
        let inside = Endpoint::claim(inside, KEY)?;
        let outside = outside.map(|name| Endpoint::claim(name, KEY)).transpose()?;

        let (shared, from, to) = (self.shared.clone(), inside.clone(), outside.clone());
        let step = move || shared.outward(&from, to.as_deref());
        let outward = Poller::spawn(c"rust_fwd/out", self.module, step)?;

        let (shared, to) = (self.shared.clone(), inside.clone());
        let inward = outside.clone().map(|from| {
            Poller::spawn(c"rust_fwd/in", self.module, move || {
                shared.inward(&from, &to)
            })
        });
        Ok(Wiring {
            _threads: (outward, inward.transpose()?),
            inside,
            outside,
        })
    }

    pub(crate) fn show_ports(&self, out: &mut dyn Write) -> Result {
        if let Some(wiring) = &*self.wiring.lock() {
            write!(out, "{}", wiring.inside.name())?;
            if let Some(outside) = &wiring.outside {
                write!(out, " {}", outside.name())?;
            }
        }
        Ok(writeln!(out)?)
    }

    pub(crate) fn set_batch(&self, text: &str) -> Result {
        let Ok(size @ 1..=MAX_BATCH) = text.parse() else {
            return Err(EINVAL);
        };
        self.shared.batch.store(size, Relaxed);
        Ok(())
    }

    pub(crate) fn show_batch(&self, out: &mut dyn Write) -> Result {
        Ok(writeln!(out, "{}", self.shared.batch.load(Relaxed))?)
    }

    /// Sends so many numbered frames on the inside port, in the task of the writer.
    pub(crate) fn generate(&self, text: &str) -> Result {
        let count: u64 = text.parse().map_err(|_| EINVAL)?;
        let _generating = self.generating.try_lock().ok_or(EBUSY)?;
        let port = self.wiring.lock().as_ref().ok_or(ENODEV)?.inside.clone();
        let mut next = self.generated.load(Relaxed);
        let end = next.checked_add(count).ok_or(ERANGE)?;

        while next < end {
            if current!().signal_pending() {
                return Err(EINTR);
            }
            let size = (end - next).min(self.shared.batch.load(Relaxed) as u64);
            let mut batch = Batch::new();
            for number in next..next + size {
                batch.push_bytes(&sequence::frame(number), GFP_KERNEL)?;
            }
            next += size;
            self.generated.store(next, Relaxed);
            if !self.shared.send(&port, Labeled::new(batch)) {
                return Err(EIO);
            }
        }
        Ok(())
    }

    pub(crate) fn show_generated(&self, out: &mut dyn Write) -> Result {
        Ok(writeln!(out, "{}", self.generated.load(Relaxed))?)
    }

    pub(crate) fn show_stats(&self, out: &mut dyn Write) -> Result {
        let lost = self.wiring.lock().as_ref().map_or(0, |wiring| {
            wiring.inside.lost() + wiring.outside.as_ref().map_or(0, |port| port.lost())
        });
        let received = self.shared.received.load(Relaxed);
        let stopped = self.shared.stopped.load(Relaxed);
        let unsent = self.shared.unsent.load(Relaxed);
        Ok(writeln!(
            out,
            "received={received} lost={lost} stopped={stopped} unsent={unsent}"
        )?)
    }

    pub(crate) fn change_stages(&self, text: &str) -> Result {
        self.shared.pipeline.change(text)
    }

    pub(crate) fn show_stages(&self, out: &mut dyn Write) -> Result {
        self.shared.pipeline.list(out)
    }

    pub(crate) fn change_rules(&self, text: &str) -> Result {
        self.shared.pipeline.find("firewall")?.update(text, KEY)
    }

    pub(crate) fn show_rules(&self, out: &mut dyn Write) -> Result {
        self.shared.pipeline.find("firewall")?.show(out, KEY)
    }

    pub(crate) fn show_sequence(&self, out: &mut dyn Write) -> Result {
        self.shared.pipeline.find("sequence")?.show(out, KEY)
    }
}
