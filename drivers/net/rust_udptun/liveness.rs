// SPDX-License-Identifier: GPL-2.0

//! When the peer was last heard, the carrier that follows from that, and when to be heard in turn.

use crate::config::Config;
use kernel::{
    net::udp_tunnel::{
        Tunnel,
        UdpTransport, //
    },
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        },
        barrier::{
            self,
            smp_mb, //
        },
        published::Published, //
    },
    time::Msecs, //
};

const NEVER: u64 = 0;

fn millis(seconds: u16) -> u64 {
    u64::from(seconds) * 1000
}

fn start_timer(tunnel: &Tunnel, delay: u64) {
    let delay = delay.try_into().unwrap_or(Msecs::MAX);
    tunnel.transport().start_timer(delay);
}

/// The times are those of [`UdpTransport::now`].
pub(crate) struct Liveness {
    heard: Atomic<u64>,
    /// When the last keepalive was due. Only the timer uses it.
    sent: Atomic<u64>,
    /// The next keepalive is not to wait for its time.
    must_greet: Atomic<bool>,
}

impl Liveness {
    pub(crate) fn new() -> Self {
        Self {
            heard: Atomic::new(NEVER),
            sent: Atomic::new(NEVER),
            must_greet: Atomic::new(false),
        }
    }

    /// Notes that the peer has been heard. That writes to memory only once in a tick.
    #[inline]
    pub(crate) fn hear(&self, published: &Published<Config>, tunnel: &Tunnel) {
        let now = UdpTransport::now();
        if self.heard.load(Relaxed) != now {
            self.hear_at(now, published, tunnel);
        }
    }

    #[cold]
    fn hear_at(&self, now: u64, published: &Published<Config>, tunnel: &Tunnel) {
        // Either we see that the carrier is off, or whoever switches it off sees the new time.
        let before = self.heard.xchg(now, Full);
        if before == NEVER || !tunnel.has_carrier() {
            // The peer may be waiting for its own carrier.
            self.restart(published, tunnel);
        }
    }

    /// Forgets that a peer was heard, as there is now another.
    pub(crate) fn forget(&self) {
        self.heard.store(NEVER, Relaxed);
    }

    /// Returns the milliseconds since the peer was last heard.
    pub(crate) fn silence(&self) -> Option<u64> {
        let heard = self.heard.load(Relaxed);
        (heard != NEVER).then(|| UdpTransport::now().saturating_sub(heard))
    }

    /// Returns the milliseconds for which the peer still counts as alive, or `None` if for ever.
    fn time_left(&self, config: &Config) -> Option<u64> {
        let left = |silence| millis(config.timeout).saturating_sub(silence);
        (config.timeout != 0).then(|| self.silence().map_or(0, left))
    }

    /// The timer, the receive path and `ip link set` can all be here at once. Each checks its work
    /// afterwards, so the last one leaves the carrier right.
    fn update_carrier(&self, published: &Published<Config>, tunnel: &Tunnel) {
        let wanted = || {
            smp_mb(barrier::Full);
            tunnel.transport().has_device() && self.time_left(&published.get()) != Some(0)
        };
        let mut carrier = wanted();
        loop {
            let is_lost = tunnel.has_carrier() && !carrier;
            tunnel.set_carrier(carrier);
            if is_lost {
                // Routes then fail over at once, even if thousands of peers fall silent together.
                tunnel.transport().schedule_work(0);
            }
            if wanted() == carrier {
                return;
            }
            carrier = !carrier;
        }
    }

    /// Brings the carrier and the timer up to date, and has a keepalive sent at once.
    pub(crate) fn restart(&self, published: &Published<Config>, tunnel: &Tunnel) {
        self.update_carrier(published, tunnel);
        self.must_greet.store(true, Relaxed);
        start_timer(tunnel, 0);
    }

    /// Does the timer's work and sets it again. Tells whether a keepalive is due.
    ///
    /// They are sent whether or not there is traffic, so that sending need not note the time.
    pub(crate) fn tick(&self, published: &Published<Config>, tunnel: &Tunnel) -> bool {
        self.update_carrier(published, tunnel);
        let config = published.get();
        if let Some(left) = self.time_left(&config).filter(|_| tunnel.has_carrier()) {
            // A timer can be an eighth late, so close in on the time.
            start_timer(tunnel, left - left / 8);
        }
        if config.keepalive == 0 {
            return false;
        }

        let (now, interval) = (UdpTransport::now(), millis(config.keepalive));
        let mut waited = now.saturating_sub(self.sent.load(Relaxed));
        let is_due = self.must_greet.xchg(false, Relaxed) || waited >= interval;
        if is_due {
            self.sent.store(now, Relaxed);
            waited = 0;
        }
        start_timer(tunnel, interval - waited);
        is_due
    }
}
