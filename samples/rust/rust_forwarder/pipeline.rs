// SPDX-License-Identifier: GPL-2.0

//! A row of domains, through which each batch moves in turn.

use crate::{
    checkpoint::checkpointed,
    domain::{
        Domain,
        Stage,
        Tenant, //
    },
    firewall::Firewall,
    label::{
        Frames,
        Secret, //
    },
    sequence::Checker, //
};
use kernel::{
    fmt::Write,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        new_mutex,
        Mutex, //
    }, //
};

const MAX_STAGES: usize = 8;

checkpointed! {
    /// The stage that does nothing.
    struct Null {}
}

impl Stage for Null {
    fn process(&mut self, frames: Frames<Secret>) -> Result<Frames<Secret>> {
        Ok(frames)
    }
}

fn create(kind: &str) -> Result<Tenant> {
    match kind {
        "null" => Tenant::new("null", Null {}),
        "firewall" => Tenant::new("firewall", Firewall::new()),
        "sequence" => Tenant::new("sequence", Checker::new()),
        _ => Err(EINVAL),
    }
}

/// Frames take no lock of the whole pipeline, so changing one stage holds up no other.
#[pin_data]
pub(crate) struct Pipeline {
    #[pin]
    domains: [Domain; MAX_STAGES],
    /// How many domains are in use. It only grows, under `adding`.
    len: Atomic<usize>,
    #[pin]
    adding: Mutex<()>,
}

impl Pipeline {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            domains <- pin_init::pin_init_array_from_fn(|_| Domain::new()),
            len: Atomic::new(0),
            adding <- new_mutex!(()),
        })
    }

    fn in_use(&self) -> impl Iterator<Item = &Domain> {
        self.domains.iter().take(self.len.load(Acquire))
    }

    /// Returns the frames that every stage has let through, or else how many met a stage that
    /// failed or was revoked. None gets past such a stage.
    pub(crate) fn run(&self, frames: Frames<Secret>) -> Result<Frames<Secret>, usize> {
        self.in_use().try_fold(frames, |frames, domain| {
            let count = frames.len();
            domain.call(frames).map_err(|_| count)
        })
    }

    /// Returns the first domain with a stage of that kind.
    pub(crate) fn find(&self, kind: &str) -> Result<&Domain> {
        self.in_use()
            .find(|domain| domain.holds(kind))
            .ok_or(ENOENT)
    }

    /// Takes `add KIND`, `replace INDEX KIND`, `revoke INDEX` or `fail INDEX CALLS`.
    pub(crate) fn change(&self, text: &str) -> Result {
        let domain = |index: &str| {
            let index = index.parse().map_err(|_| EINVAL)?;
            self.in_use().nth(index).ok_or(ENOENT)
        };
        let mut words = text.split_ascii_whitespace();
        match core::array::from_fn(|_| words.next().unwrap_or_default()) {
            ["add", kind, "", ""] => self.add(create(kind)?)?,
            ["replace", index, kind, ""] => domain(index)?.replace(create(kind)?),
            ["revoke", index, "", ""] => domain(index)?.revoke(),
            ["fail", index, calls, ""] => {
                domain(index)?.inject_faults(calls.parse().map_err(|_| EINVAL)?)?;
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    fn add(&self, tenant: Tenant) -> Result {
        let _adding = self.adding.lock();
        let len = self.len.load(Acquire);
        self.domains.get(len).ok_or(ENOSPC)?.replace(tenant);
        self.len.store(len + 1, Release);
        Ok(())
    }

    pub(crate) fn list(&self, out: &mut dyn Write) -> Result {
        for (index, domain) in self.in_use().enumerate() {
            write!(out, "{index} ")?;
            domain.describe(out)?;
        }
        Ok(())
    }
}
