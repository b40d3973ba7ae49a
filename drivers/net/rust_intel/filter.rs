// SPDX-License-Identifier: GPL-2.0

//! The receive filters: exact addresses, the multicast hash and the VLAN table.

use kernel::{
    io::{
        register::{
            Array,
            RegisterArray, //
        },
        Io, //
    },
    prelude::*, //
};

use super::{
    mac::{
        flush,
        update_rctl,
        Bar, //
    },
    regs::{
        MTA,
        RAH,
        RAL,
        RCTL,
        VFTA, //
    }, //
};

type Address = [u8; 6];

/// A table of 4096 bits, in the words that the device takes.
#[derive(Clone)]
struct Table([u32; MTA::SIZE]);

impl Table {
    const EMPTY: Self = Self([0; MTA::SIZE]);

    fn set(&mut self, bit: u16, on: bool) {
        let word = &mut self.0[usize::from(bit / 32) % MTA::SIZE];
        *word = (*word & !(1 << (bit % 32))) | (u32::from(on) << (bit % 32));
    }

    /// Calls `write` with the index and value of the words needed to get here from `old`.
    ///
    /// On the 82544, a write to an odd word damages the even one before it (C:
    /// `e1000_set_rx_mode()`), so words go in pairs, the odd one first. Descending addresses also
    /// keep a bridge from merging the writes into a burst, which the device does not take (82546GB
    /// specification update, erratum 15).
    fn write(&self, old: Option<&Self>, mut write: impl FnMut(usize, u32) -> Result) -> Result {
        for (index, word) in self.0.iter().enumerate().rev() {
            let pair = (index & !1)..=(index | 1);
            if old.is_none_or(|old| old.0.get(pair.clone()) != self.0.get(pair)) {
                write(index, *word)?;
            }
        }
        Ok(())
    }
}

/// Which frames the port accepts. The setters change only this copy, which outlives resets.
#[derive(Clone)]
pub(crate) struct Filters {
    /// The station's address, then other unicast addresses, then multicast ones.
    exact: [Option<Address>; RAL::SIZE],
    hash: Table,
    vlans: Table,
    promiscuous: bool,
    all_unicast: bool,
    all_multicast: bool,
}

impl Filters {
    /// Creates filters that accept broadcasts and frames to `station`.
    pub(crate) fn new(station: Address) -> Self {
        let mut filters = Self {
            exact: [None; RAL::SIZE],
            hash: Table::EMPTY,
            vlans: Table::EMPTY,
            promiscuous: false,
            all_unicast: false,
            all_multicast: false,
        };
        filters.set_station(station);
        filters
    }

    /// Changes the port's own address.
    pub(crate) fn set_station(&mut self, station: Address) {
        self.exact[0] = Some(station);
    }

    /// Replaces the modes and every address but the station's.
    pub(crate) fn set_rx_mode(
        &mut self,
        promiscuous: bool,
        all_multicast: bool,
        mut unicast: impl Iterator<Item = Address>,
        mut multicast: impl Iterator<Item = Address>,
    ) {
        // Unicast addresses come first, as they have no hash to fall back on.
        for slot in &mut self.exact[1..] {
            *slot = unicast.next().or_else(|| multicast.next());
        }

        self.hash = Table::EMPTY;
        for [.., low, high] in multicast {
            self.hash.set(u16::from_le_bytes([low, high]) >> 4, true);
        }

        self.promiscuous = promiscuous;
        self.all_unicast = promiscuous || unicast.next().is_some();
        self.all_multicast = promiscuous || all_multicast;
    }

    /// Accepts or refuses the VLAN `id`. With no VLAN accepted, tags are not looked at.
    pub(crate) fn set_vlan(&mut self, id: u16, accept: bool) {
        self.vlans.set(id, accept);
    }

    /// Returns `rctl` with the fields that depend on the filters set.
    pub(crate) fn modes(&self, rctl: RCTL) -> RCTL {
        let has_vlans = self.vlans.0.iter().any(|word| *word != 0);
        rctl.with_bam(true)
            .with_upe(self.all_unicast)
            .with_mpe(self.all_multicast)
            .with_vfe(has_vlans && !self.promiscuous && !rctl.sbp())
    }

    /// Applies `change` to the filters, which the running receiver has, and writes what differs.
    ///
    /// Does not sleep. While the receiver is stopped, change the filters directly instead.
    pub(crate) fn change(&mut self, bar: &Bar<'_>, change: impl FnOnce(&mut Self)) -> Result {
        let old = self.clone();
        change(self);
        self.write_tables(bar, Some(&old))?;
        update_rctl(bar, |rctl| self.modes(rctl))
    }

    /// Writes the tables, leaving out what the device already has from `old`.
    pub(crate) fn write_tables(&self, bar: &Bar<'_>, old: Option<&Self>) -> Result {
        for (index, address) in self.exact.iter().enumerate() {
            if old.is_none_or(|old| old.exact.get(index) != Some(address)) {
                write_exact(bar, index, *address)?;
            }
        }

        self.hash.write(old.map(|old| &old.hash), |index, word| {
            bar.try_write(MTA::try_at(index).ok_or(EINVAL)?, MTA::from_raw(word))
        })?;
        self.vlans.write(old.map(|old| &old.vlans), |index, word| {
            bar.try_write(VFTA::try_at(index).ok_or(EINVAL)?, VFTA::from_raw(word))
        })?;
        flush(bar)
    }
}

fn write_exact(bar: &Bar<'_>, index: usize, address: Option<Address>) -> Result {
    let [a, b, c, d, e, f] = address.unwrap_or_default();
    let low = RAL::from_raw(u32::from_le_bytes([a, b, c, d]));
    let high = RAH::zeroed()
        .with_rah(u16::from_le_bytes([e, f]))
        .with_av(address.is_some());

    // The flushes keep a bridge from merging writes to neighbouring registers.
    bar.try_write(RAL::try_at(index).ok_or(EINVAL)?, low)?;
    flush(bar)?;
    bar.try_write(RAH::try_at(index).ok_or(EINVAL)?, high)?;
    flush(bar)
}

#[cfg(rust_intel_tests)]
#[kunit_tests(rust_intel_filter)]
mod tests {
    use super::*;

    fn unicast(count: u8) -> impl Iterator<Item = Address> {
        (1..=count).map(|n| [0x00, 0x00, 0x5e, 0x00, 0x53, n])
    }

    #[test]
    fn addresses_spill_over() {
        let group = [0x01, 0x00, 0x5e, 0x90, 0x10, 0xab];
        let mut filters = Filters::new([0x00, 0x00, 0x5e, 0x00, 0x53, 0x00]);

        filters.set_rx_mode(false, false, unicast(13), [group].into_iter());
        assert_eq!(filters.exact[14], Some(group));
        assert_eq!(filters.hash.0, Table::EMPTY.0);

        filters.set_rx_mode(false, false, unicast(14), [group].into_iter());
        assert_eq!(filters.hash.0[0xab1 / 32], 1 << (0xab1 % 32));
        assert!(!filters.all_unicast);

        filters.set_rx_mode(false, false, unicast(15), [].into_iter());
        assert_eq!(filters.hash.0, Table::EMPTY.0);
        assert!(filters.all_unicast && !filters.all_multicast);
    }

    #[test]
    fn tables_are_written_in_pairs_from_the_top() -> Result {
        let mut table = Table::EMPTY;
        table.set(100, true);
        table.set(4095, true);

        let mut writes = KVec::new();
        table.write(Some(&Table::EMPTY), |index, word| {
            Ok(writes.push((index, word), GFP_KERNEL)?)
        })?;
        assert_eq!(writes, [(127, 1 << 31), (126, 0), (3, 1 << 4), (2, 0)]);
        Ok(())
    }
}
