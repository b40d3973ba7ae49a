// SPDX-License-Identifier: GPL-2.0

//! The self-tests: `ethtool -t`. Names and result codes are those that the C driver has taught
//! scripts to expect.

use kernel::{
    io::poll::read_poll_timeout,
    net::nic::{
        Control,
        Offline, //
    },
    prelude::*,
    time::Delta, //
};

use crate::{
    hw::{
        Hw,
        STANDARD_FRAME, //
    },
    intel::{
        interrupts,
        Port as _, //
    },
    netdev::E1000, //
};

pub(super) const NAMES: [&CStr; 5] = [
    c"Register test  (offline)",
    c"Eeprom test    (offline)",
    c"Interrupt test (offline)",
    c"Loopback test  (offline)",
    c"Link test   (on/offline)",
];

// The results. That of the register test can also be the offset of a bad register.
const PASSED: u64 = 0;
/// There is no link, or a test could not be run.
const FAILED: u64 = 1;
const BAD_CHECKSUM: u64 = 2;
const NO_INTERRUPT: u64 = 4;
const NO_ECHO: u64 = 13;

const FRAME_LEN: usize = 512;

type Port<'a, 'b, 'bound> = Offline<'a, 'b, E1000<'bound>>;

/// Returns a result for each of [`NAMES`]. A test that is left out passes.
pub(super) fn run(control: &mut Control<'_, E1000<'_>>, offline: bool) -> [u64; NAMES.len()] {
    let hw = &control.nic().hw;

    // This goes first, as the others drop the link. A negotiation may be under way.
    let link = match hw.wait_for_link(true, Delta::from_secs(4)) {
        Ok(true) => PASSED,
        _ => FAILED,
    };
    if !offline {
        return [PASSED, PASSED, PASSED, PASSED, link];
    }

    // Enough to go round both rings twice.
    let frames = 2 * control.layout().rx_len.max(control.layout().tx_len);
    let [registers, eeprom, interrupt, loopback] = control
        .offline(|port| {
            [
                registers(hw),
                eeprom(hw),
                interrupt(hw),
                loopback(hw, port, frames),
            ]
            .map(|result| result.unwrap_or(FAILED))
        })
        .unwrap_or([FAILED; 4]);
    [registers, eeprom, interrupt, loopback, link]
}

fn registers(hw: &Hw<'_>) -> Result<u64> {
    hw.reset(STANDARD_FRAME)?;
    let bad = hw.find_bad_register();
    hw.reset(STANDARD_FRAME)?;
    Ok(bad?.map_or(Ok(PASSED), u64::try_from)?)
}

fn eeprom(hw: &Hw<'_>) -> Result<u64> {
    Ok(if hw.eeprom_is_sound()? {
        PASSED
    } else {
        BAD_CHECKSUM
    })
}

fn interrupt(hw: &Hw<'_>) -> Result<u64> {
    hw.flush()?;
    Ok(hw
        .test_interrupts(interrupts::causes())
        .map_or(NO_INTERRUPT, |()| PASSED))
}

fn loopback(hw: &Hw<'_>, port: &mut Port<'_, '_, '_>, frames: u32) -> Result<u64> {
    port.start()?;
    let result = hw.start_loopback().map(|()| {
        // The first frames may be lost while the MAC sees its link come up.
        let works =
            (0..30).any(|_| echo(port, 0).is_ok()) && (1..=frames).all(|n| echo(port, n).is_ok());
        if works {
            PASSED
        } else {
            NO_ECHO
        }
    });
    port.stop();
    hw.end_loopback()?;
    result
}

/// Sends a frame that is made from `number`, and waits for it to come back unchanged.
fn echo(port: &mut Port<'_, '_, '_>, number: u32) -> Result {
    let mut frame = [0; FRAME_LEN];
    for (word, place) in frame.chunks_exact_mut(4).zip(0u32..) {
        word.copy_from_slice(
            &((number << 8) | place)
                .wrapping_mul(0x9e37_79b9)
                .to_le_bytes(),
        );
    }
    // A broadcast passes every filter. The source is from RFC 7042's range for documentation, and
    // the EtherType is IEEE 802's for local experiments.
    frame[..14].copy_from_slice(b"\xff\xff\xff\xff\xff\xff\x00\x00\x5e\x00\x53\x00\x88\xb5");

    let (pause, patience) = (Delta::from_micros(10), Delta::from_millis(100));
    read_poll_timeout(
        || Ok(port.send(&frame)),
        |sent| *sent != Err(EBUSY),
        pause,
        patience,
    )??;

    let mut answer = [0; FRAME_LEN];
    let mut is_back = || Ok(port.receive(&mut answer) == Some(FRAME_LEN) && answer == frame);
    read_poll_timeout(&mut is_back, |back| *back, pause, patience).map(drop)
}
