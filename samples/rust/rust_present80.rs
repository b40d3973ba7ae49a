// SPDX-License-Identifier: GPL-2.0

//! The block cipher PRESENT-80 (Bogdanov et al., 2007) as two misc devices.
//!
//! Write 10 bytes to `/dev/present80_key`; then write 8 bytes to `/dev/present80_encrypt`, and read
//! 8 back. This is a teaching sample: do not protect data with it.
//!
//! See [`present80.rst`](srctree/Documentation/rust/net/present80.rst).

#![forbid(unsafe_code)]

use kernel::{
    fs::{
        file::flags,
        File,
        Kiocb, //
    },
    iov::{
        IovIterDest,
        IovIterSource, //
    },
    miscdevice::{
        MiscDevice,
        MiscDeviceOptions,
        MiscDeviceRegistration, //
    },
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        AtomicFlag,
        Relaxed,
        Release, //
    },
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

module! {
    type: Present80,
    name: "rust_present80",
    description: "Rust PRESENT-80 cipher sample",
    license: "GPL",
}

const KEY_LEN: usize = 10;
const BLOCK_LEN: usize = 8;
const ROUNDS: u64 = 31;

const SBOX: [u8; 16] = [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2];

/// The S-box, and then the permutation, of the lowest nibble of a block.
///
/// The permutation moves bit `j` of nibble `i` to bit `16 * j + i`, so the result for nibble `i` is
/// the same, shifted left by `i`.
const SPREAD: [u64; 16] = {
    let mut table = [0; 16];
    let mut nibble = 0;
    while nibble < table.len() {
        let s = SBOX[nibble] as u64;
        table[nibble] = (s & 1) | ((s & 2) << 15) | ((s & 4) << 30) | ((s & 8) << 45);
        nibble += 1;
    }
    table
};

/// The 80-bit key register.
#[derive(Clone, Copy)]
struct Key {
    /// Bits 79 to 16, which are the round key.
    high: u64,
    /// Bits 15 to 0.
    low: u64,
}

impl Key {
    /// Returns the register as it is after `round`.
    #[inline]
    fn next(self, round: u64) -> Self {
        // Rotate left by 61.
        let high = (self.high << 61) | (self.low << 45) | (self.high >> 19);
        let low = self.high >> 3;
        // Substitute the top nibble.
        let high = (u64::from(SBOX[(high >> 60) as usize]) << 60) | (high & (u64::MAX >> 4));
        // Add the round's number to bits 19 to 15.
        Self {
            high: high ^ (round >> 1),
            low: (low ^ (round << 15)) & 0xffff,
        }
    }

    #[inline]
    fn encrypt(mut self, mut block: u64) -> u64 {
        for round in 0..ROUNDS {
            let mixed = block ^ self.high;
            block = (0..16).fold(0, |sum, i| {
                sum | (SPREAD[(mixed >> (4 * i)) as usize % 16] << i)
            });
            self = self.next(round + 1);
        }
        block ^ self.high
    }
}

/// A key that is replaced as a whole, though it is too wide for one atomic variable.
///
/// The two devices can share only a `static`, and a lock in a `static` takes unsafe code to
/// initialise. So this works like a seqlock: a reader tries again if a writer came between.
struct SharedKey {
    /// How many keys there have been, or `WRITING`.
    version: Atomic<i64>,
    high: Atomic<u64>,
    low: Atomic<u64>,
}

impl SharedKey {
    const WRITING: i64 = -1;
    /// Waiting is sleeping, not spinning, since the writer may have been preempted.
    const PAUSE: Delta = Delta::from_micros(50);

    #[inline]
    fn set(&self, bytes: &[u8; KEY_LEN]) {
        let version = loop {
            match self.version.xchg(Self::WRITING, Acquire) {
                Self::WRITING => fsleep(Self::PAUSE),
                version => break version,
            }
        };
        let [high @ .., a, b] = *bytes;
        // ORDERING: A reader that sees either half also sees that `version` has changed.
        self.high.store(u64::from_be_bytes(high), Release);
        self.low.store(u16::from_be_bytes([a, b]).into(), Release);
        self.version.store(version.wrapping_add(1), Release);
    }

    #[inline]
    fn get(&self) -> Option<Key> {
        loop {
            let version = self.version.load(Acquire);
            let key = Key {
                high: self.high.load(Acquire),
                low: self.low.load(Acquire),
            };
            if version != Self::WRITING && version == self.version.load(Relaxed) {
                return (version != 0).then_some(key);
            }
            fsleep(Self::PAUSE);
        }
    }
}

static KEY: SharedKey = SharedKey {
    version: Atomic::new(0),
    high: Atomic::new(0),
    low: Atomic::new(0),
};

/// Where the newest ciphertext waits to be read.
struct Mailbox {
    block: Atomic<u64>,
    full: AtomicFlag,
}

impl Mailbox {
    #[inline]
    const fn new() -> Self {
        Self {
            block: Atomic::new(0),
            full: AtomicFlag::new(false),
        }
    }
}

/// Serves the files that are open one way only, such as those of a shell's `>` and `<`.
static SHARED_MAILBOX: Mailbox = Mailbox::new();

/// Takes the bytes of a write, which must fill `bytes` exactly.
#[inline]
fn receive(iov: &mut IovIterSource<'_>, bytes: &mut [u8]) -> Result {
    if iov.len() != bytes.len() {
        return Err(EINVAL);
    }
    if iov.copy_from_iter(bytes) != bytes.len() {
        return Err(EFAULT);
    }
    Ok(())
}

/// `/dev/present80_key`.
struct KeyFile;

#[vtable]
impl MiscDevice for KeyFile {
    type Ptr = ();

    #[inline]
    fn open(_file: &File, _misc: &MiscDeviceRegistration<Self>) -> Result {
        Ok(())
    }

    #[inline]
    fn write_iter(_kiocb: Kiocb<'_, ()>, iov: &mut IovIterSource<'_>) -> Result<usize> {
        let mut bytes = [0; KEY_LEN];
        receive(iov, &mut bytes)?;
        KEY.set(&bytes);
        Ok(KEY_LEN)
    }
}

/// One opening of `/dev/present80_encrypt`.
struct EncryptFile {
    /// The file is open for both reading and writing, and so uses `own`.
    private: bool,
    own: Mailbox,
}

impl EncryptFile {
    #[inline]
    fn mailbox(&self) -> &Mailbox {
        if self.private {
            &self.own
        } else {
            &SHARED_MAILBOX
        }
    }
}

#[vtable]
impl MiscDevice for EncryptFile {
    type Ptr = KBox<Self>;

    #[inline]
    fn open(file: &File, _misc: &MiscDeviceRegistration<Self>) -> Result<KBox<Self>> {
        let this = try_init!(Self {
            private: file.flags() & flags::O_ACCMODE == flags::O_RDWR,
            own: Mailbox::new(),
        });
        KBox::try_init(this, GFP_KERNEL)
    }

    #[inline]
    fn write_iter(kiocb: Kiocb<'_, Self::Ptr>, iov: &mut IovIterSource<'_>) -> Result<usize> {
        let mut bytes = [0; BLOCK_LEN];
        receive(iov, &mut bytes)?;
        let key = KEY.get().ok_or(ENOKEY)?;

        let mailbox = kiocb.file().mailbox();
        mailbox
            .block
            .store(key.encrypt(u64::from_be_bytes(bytes)), Relaxed);
        mailbox.full.store(true, Release);
        Ok(BLOCK_LEN)
    }

    #[inline]
    fn read_iter(mut kiocb: Kiocb<'_, Self::Ptr>, iov: &mut IovIterDest<'_>) -> Result<usize> {
        if iov.len() < BLOCK_LEN {
            return Err(EINVAL);
        }
        let mailbox = kiocb.file().mailbox();
        if !mailbox.full.xchg(false, Acquire) {
            // A file that has given a block is at its end, so that `cat` finishes.
            return if kiocb.ki_pos() == 0 {
                Err(ENODATA)
            } else {
                Ok(0)
            };
        }
        if iov.copy_to_iter(&mailbox.block.load(Relaxed).to_be_bytes()) != BLOCK_LEN {
            mailbox.full.store(true, Release);
            return Err(EFAULT);
        }
        *kiocb.ki_pos_mut() = BLOCK_LEN as i64;
        Ok(BLOCK_LEN)
    }
}

#[pin_data]
struct Present80 {
    #[pin]
    _key: MiscDeviceRegistration<KeyFile>,
    #[pin]
    _encrypt: MiscDeviceRegistration<EncryptFile>,
}

impl kernel::InPlaceModule for Present80 {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _key <- MiscDeviceRegistration::register(MiscDeviceOptions {
                name: c"present80_key",
            }),
            _encrypt <- MiscDeviceRegistration::register(MiscDeviceOptions {
                name: c"present80_encrypt",
            }),
        })
    }
}
