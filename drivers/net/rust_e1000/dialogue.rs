// SPDX-License-Identifier: GPL-2.0

//! Choosing whether a sent packet needs an interrupt.

/// How long a sent packet may wait for the poll of its response. That is a little more than the
/// longest default gap, by which the other end may hold the response back.
pub(crate) const TX_TIMER_USECS: u32 = 300;

/// How many polls in a row must look like a dialogue, at first and after many disappointments.
const LEAST_PROOF: u32 = 8;
const MOST_PROOF: u32 = 8192;

/// What a poll has found.
#[derive(Clone, Copy)]
pub(crate) enum Poll {
    /// A packet or two came in, and little or nothing went out.
    Reply,
    /// Packets went out, or wait to, and none came in.
    Silence,
    /// More than a dialogue would move.
    Bulk,
    /// Nothing at all.
    Idle,
}

/// Recognises quick requests and responses.
///
/// There the poll for each received packet also frees the one sent before it. An interrupt for the
/// sent one is wasted work, and starts a gap that holds back the interrupt for the reply. Anywhere
/// else that interrupt is needed: until a packet is freed, it holds back its socket and the queue.
pub(crate) struct Dialogue {
    /// The replies since the dialogue began, or in a row while there is none.
    replies: u32,
    /// What `replies` was when the timer last had to free a packet.
    missed_at: Option<u32>,
    /// How many replies it takes to believe in a dialogue.
    proof: u32,
    is_on: bool,
}

impl Dialogue {
    pub(crate) fn new() -> Self {
        Self {
            replies: 0,
            missed_at: None,
            proof: LEAST_PROOF,
            is_on: false,
        }
    }

    /// Takes in one poll. If a dialogue begins or ends, returns whether there is one.
    #[inline]
    pub(crate) fn update(&mut self, poll: Poll) -> Option<bool> {
        let changes = match (poll, self.is_on) {
            (Poll::Idle, _) | (Poll::Silence, false) => false,
            (Poll::Reply, is_on) => {
                self.replies = self.replies.wrapping_add(1);
                !is_on && self.replies >= self.proof
            }
            // One late reply does not end it.
            (Poll::Silence, true) => (self.missed_at.replace(self.replies))
                .is_some_and(|before| self.replies.wrapping_sub(before) < LEAST_PROOF),
            (Poll::Bulk, true) => true,
            (Poll::Bulk, false) => {
                self.replies = 0;
                false
            }
        };
        if !changes {
            return None;
        }
        if self.is_on {
            // A wrong guess has delayed packets for nothing, so guess less readily next time.
            self.proof = match self.replies < 4 * LEAST_PROOF {
                true => MOST_PROOF.min(4 * self.proof),
                false => LEAST_PROOF,
            };
        }
        (self.replies, self.missed_at, self.is_on) = (0, None, !self.is_on);
        Some(self.is_on)
    }
}

#[cfg(CONFIG_RUST_E1000_KUNIT_TEST)]
#[kernel::macros::kunit_tests(rust_e1000_dialogue)]
mod tests {
    use super::*;

    /// Returns how many replies, each after a poll for the sent packet, begin a dialogue.
    fn replies_to_begin(dialogue: &mut Dialogue) -> Option<u32> {
        (1..=MOST_PROOF).find(|_| {
            dialogue.update(Poll::Silence).is_none() && dialogue.update(Poll::Reply) == Some(true)
        })
    }

    #[test]
    fn a_dialogue_that_soon_ends_makes_the_next_rarer() {
        let mut dialogue = Dialogue::new();
        for proof in [8, 32, 128, 512, 2048, 8192, 8192] {
            assert_eq!(replies_to_begin(&mut dialogue), Some(proof));
            let polls = [Poll::Silence, Poll::Idle, Poll::Reply, Poll::Silence];
            assert_eq!(
                polls.map(|poll| dialogue.update(poll)),
                [None, None, None, Some(false)]
            );
        }
        assert_eq!(replies_to_begin(&mut dialogue), Some(8192));
        for _ in 0..4 {
            assert!((0..8).all(|_| dialogue.update(Poll::Reply).is_none()));
            assert_eq!(dialogue.update(Poll::Silence), None);
        }
        assert_eq!(dialogue.update(Poll::Bulk), Some(false));
        assert_eq!(replies_to_begin(&mut dialogue), Some(8));
    }

    #[test]
    fn bulk_traffic_is_no_dialogue() {
        let mut dialogue = Dialogue::new();
        let polls = [Poll::Reply, Poll::Reply, Poll::Bulk].into_iter().cycle();
        assert!(polls.take(300).all(|poll| dialogue.update(poll).is_none()));
    }
}
