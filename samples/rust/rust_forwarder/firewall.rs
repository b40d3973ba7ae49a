// SPDX-License-Identifier: GPL-2.0

//! A firewall on the IPv4 destination. Its rules are in a trie, whose leaves share them.
//!
//! Nothing here undoes a change. The domain rolls back through the derived checkpoint.

use crate::{
    checkpoint::checkpointed,
    domain::Stage,
    forwarder::Declassifier,
    label::{
        Frames,
        Labeled,
        Secret, //
    }, //
};
use core::net::Ipv4Addr;
use kernel::{
    fmt::Write,
    net::{
        port::Frame,
        skb::{
            DropReason,
            SkBuff, //
        }, //
    },
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

/// With so few, the list fits in the page that configfs gives it.
const MAX_PREFIXES: usize = 64;

const ETHERNET_LEN: usize = 14;
const IPV4_LEN: usize = 20;

checkpointed! {
    struct Rule {
        allow: bool,
        hits: Atomic<u64>,
    }

    struct Leaf {
        address: u32,
        len: u32,
        rule: Arc<Rule>,
    }

    #[derive(Default)]
    struct Node {
        /// Indices by the next bit. Zero is the root, and so means that there is no child.
        children: [u16; 2],
        leaf: Option<Leaf>,
    }

    /// The nodes are in a vector, so that copying or dropping them does not recurse.
    #[derive(Default)]
    struct Trie {
        nodes: KVVec<Node>,
    }

    /// The stage. The rule with the longest prefix decides, and what no rule matches is allowed.
    pub(crate) struct Firewall {
        /// Secret, because the counters tell where frames were going.
        trie: Labeled<Secret, Trie>,
    }
}

/// Returns the bits of an address, from the highest.
fn bits(address: u32) -> impl Iterator<Item = usize> {
    (0..32)
        .rev()
        .map(move |shift| usize::from(address >> shift & 1 != 0))
}

impl Leaf {
    /// Reads `ADDRESS[/LENGTH]`, in which no bit may be set after the prefix.
    fn parse(text: &str, rule: Arc<Rule>) -> Option<Self> {
        let (address, len) = text.split_once('/').unwrap_or((text, "32"));
        let (address, len) = (
            address.parse::<Ipv4Addr>().ok()?.to_bits(),
            len.parse().ok()?,
        );
        let host_bits = u32::BITS.checked_sub(len)?;
        (address.trailing_zeros() >= host_bits).then_some(Self { address, len, rule })
    }
}

impl Trie {
    fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.nodes.iter().filter_map(|node| node.leaf.as_ref())
    }

    /// Returns a node. One that is just past the end is added.
    fn node(&mut self, index: u16) -> Result<&mut Node> {
        if usize::from(index) == self.nodes.len() {
            self.nodes.push(Node::default(), GFP_KERNEL)?;
        }
        self.nodes.get_mut(usize::from(index)).ok_or(EINVAL)
    }

    fn insert(&mut self, leaf: Leaf) -> Result {
        if self.leaves().count() == MAX_PREFIXES {
            return Err(ENOSPC);
        }
        let mut index = 0;
        for bit in bits(leaf.address).take(leaf.len as usize) {
            if self.node(index)?.children[bit] == 0 {
                let child = self.nodes.len().try_into()?;
                self.node(index)?.children[bit] = child;
            }
            index = self.node(index)?.children[bit];
        }
        match self.node(index)?.leaf.replace(leaf) {
            Some(_) => Err(EEXIST),
            None => Ok(()),
        }
    }

    fn lookup(&self, address: u32) -> Option<&Rule> {
        let mut node = self.nodes.first()?;
        let mut best = node.leaf.as_ref();
        for bit in bits(address) {
            node = match node.children[bit] {
                0 => break,
                child => self.nodes.get(usize::from(child))?,
            };
            best = node.leaf.as_ref().or(best);
        }
        best.map(|leaf| &*leaf.rule)
    }

    fn judge(&mut self, frame: &mut SkBuff<Frame>) -> Result<(), DropReason> {
        match frame.header(ETHERNET_LEN)? {
            [.., 0x08, 0x00] => (),
            // The port has taken off one VLAN tag. A second could hide the address.
            [.., 0x81, 0x00] | [.., 0x88, 0xa8] => return Err(DropReason::UNHANDLED_PROTO),
            _ => return Ok(()),
        }
        let destination = frame.header(ETHERNET_LEN + IPV4_LEN)?.last_chunk();
        let destination = *destination.ok_or(DropReason::PKT_TOO_SMALL)?;
        let Some(rule) = self.lookup(u32::from_be_bytes(destination)) else {
            return Ok(());
        };
        rule.hits.add(1, Relaxed);
        rule.allow.then_some(()).ok_or(DropReason::IP_INVALID_DEST)
    }

    /// Takes `allow PREFIX...`, `deny PREFIX...` or `clear`, and a comment after `#`.
    fn apply(&mut self, line: &str) -> Result {
        let line = line.split_once('#').map_or(line, |(before, _)| before);
        let mut words = line.split_ascii_whitespace().peekable();
        let allow = match (words.next(), words.peek()) {
            (None, _) => return Ok(()),
            (Some("clear"), None) => {
                self.nodes.clear();
                return Ok(());
            }
            (Some("allow"), Some(_)) => true,
            (Some("deny"), Some(_)) => false,
            _ => return Err(EINVAL),
        };
        let hits = Atomic::new(0);
        let rule = Arc::new(Rule { allow, hits }, GFP_KERNEL)?;
        words.try_for_each(|word| self.insert(Leaf::parse(word, rule.clone()).ok_or(EINVAL)?))
    }

    /// Writes one line for each rule, with the leaves that share it.
    fn list(&self, out: &mut dyn Write) -> Result {
        for (position, Leaf { rule, .. }) in self.leaves().enumerate() {
            let shares = |leaf: &&Leaf| Arc::ptr_eq(&leaf.rule, rule);
            if self.leaves().take(position).any(|leaf| shares(&leaf)) {
                continue;
            }
            write!(out, "{}", if rule.allow { "allow" } else { "deny" })?;
            for leaf in self.leaves().filter(shares) {
                write!(out, " {}/{}", Ipv4Addr::from_bits(leaf.address), leaf.len)?;
            }
            writeln!(out, " # hits={}", rule.hits.load(Relaxed))?;
        }
        Ok(())
    }
}

impl Firewall {
    pub(crate) fn new() -> Self {
        let trie = Labeled::new(Trie::default());
        Self { trie }
    }
}

impl Stage for Firewall {
    fn process(&mut self, mut frames: Frames<Secret>) -> Result<Frames<Secret>> {
        frames.filter(&mut self.trie, Trie::judge);
        Ok(frames)
    }

    fn update(&mut self, text: &str, key: &Declassifier) -> Result {
        let trie = self.trie.reveal_mut(key);
        text.split(['\n', ';'])
            .try_for_each(|line| trie.apply(line))
    }

    fn show(&self, out: &mut dyn Write, key: &Declassifier) -> Result {
        self.trie.reveal(key).list(out)
    }
}
