#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
#
# guests: rust_udptun
"""The PRESENT-80 sample: the cipher, and what its two devices do with each kind of access.

PRESENT80_MODULE and PRESENT80_DEVICES name another module, and the prefix of its devices.
This prints its own KTAP, as importing net.lib.py would take longer than all of the cases.
"""

import errno
import mmap
import os
import random
import sys

MODULE = os.environ.get("PRESENT80_MODULE", "rust_present80")
NAME = os.path.basename(MODULE).removesuffix(".ko")
DEVICES = os.environ.get("PRESENT80_DEVICES", "/dev/present80")
KEY, ENCRYPT = f"{DEVICES}_key", f"{DEVICES}_encrypt"

KEY_0, KEY_F, BLOCK_0, BLOCK_F = bytes(10), b"\xff" * 10, bytes(8), b"\xff" * 8
# From "PRESENT: An Ultra-Lightweight Block Cipher", Bogdanov et al., CHES 2007.
VECTORS = {
    (KEY_0, BLOCK_0): bytes.fromhex("5579c1387b228445"),
    (KEY_F, BLOCK_0): bytes.fromhex("e72c46c0f5945049"),
    (KEY_0, BLOCK_F): bytes.fromhex("a112ffc72f68417b"),
    (KEY_F, BLOCK_F): bytes.fromhex("3333dcd3213210d2"),
}
# What the two blocks give under KEY_0, with which most cases start.
CIPHER_0, CIPHER_F = VECTORS[KEY_0, BLOCK_0], VECTORS[KEY_0, BLOCK_F]

SBOX = {f"{x:04b}": f"{int(y, 16):04b}" for x, y in enumerate("C56B90AD3EF84712")}
# Bit i moves to 16 * i mod 63, and bit 63 stays. That holds counting from either end.
SOURCES = sorted(range(64), key=lambda i: 16 * i % 63 if i < 63 else 63)


def model(key, block):
    """Encrypt step by step as the paper does, on strings of bits, the highest first."""

    def xor(a, b):
        return f"{int(a, 2) ^ int(b, 2):0{len(a)}b}"

    key, state = f"{int.from_bytes(key):080b}", f"{int.from_bytes(block):064b}"
    for counter in range(1, 32):
        state = xor(state, key[:64])
        state = "".join([SBOX[state[i : i + 4]] for i in range(0, 64, 4)])
        state = "".join([state[i] for i in SOURCES])
        key = key[61:] + key[:61]
        key = SBOX[key[:4]] + key[4:60] + xor(key[60:65], f"{counter:05b}") + key[65:]
    return int(xor(state, key[:64]), 2).to_bytes(8)


def equal(found, wanted):
    if found != wanted:
        raise AssertionError(f"{found!r} is not {wanted!r}")


def fails(number, call, *args):
    try:
        result = call(*args)
    except OSError as error:
        equal(errno.errorcode[error.errno], errno.errorcode[number])
    else:
        raise AssertionError(f"got {result!r}, not {errno.errorcode[number]}")


def wait(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def run(*command):
    return wait(os.posix_spawnp(command[0], command, os.environ))


def fork(work):
    """Start a process that exits with 0 if `work` raises nothing."""
    if pid := os.fork():
        return pid
    try:
        work()
        os._exit(0)
    except Exception as error:
        print(f"# in a child: {error!r}", flush=True)
    finally:
        os._exit(1)


def device(path, mode="r+b"):
    return open(path, mode, buffering=0)


def set_key(key):
    with device(KEY, "wb") as file:
        equal(file.write(key), 10)


def encrypt(file, block):
    equal(file.write(block), 8)
    return file.read(8)


def keyed():
    """Set KEY_0, and open the other device."""
    set_key(KEY_0)
    return device(ENCRYPT)


def no_key_yet():
    with device(KEY) as key, device(ENCRYPT) as file:
        fails(errno.ENOKEY, file.write, BLOCK_0)
        fails(errno.EINVAL, key.write, bytes(9))
        fails(errno.ENOKEY, file.write, BLOCK_0)
        fails(errno.ENODATA, file.read, 8)


def published_vectors():
    with device(ENCRYPT) as file:
        for (key, block), wanted in VECTORS.items():
            equal(model(key, block), wanted)
            set_key(key)
            equal(encrypt(file, block), wanted)


def random_blocks():
    """The published vectors read the same both ways, so only these show the order of bytes."""
    rng = random.Random(int(os.environ.get("SEED", 1)))
    with device(ENCRYPT) as file:
        for _ in range(12):
            key, block = rng.randbytes(10), rng.randbytes(8)
            set_key(key)
            equal((key, block, encrypt(file, block)), (key, block, model(key, block)))


def wrong_lengths_change_nothing():
    with keyed() as file, device(KEY) as key:
        file.write(BLOCK_0)
        for length in {*range(13), 16, 20, 65536 + 8, 65536 + 10}:
            if length != 10:
                fails(errno.EINVAL, key.write, b"\xff" * length)
            if length != 8:
                fails(errno.EINVAL, file.write, b"\xff" * length)
            if length < 8:
                fails(errno.EINVAL, os.read, file.fileno(), length)
        equal(file.read(8), CIPHER_0)
        equal(encrypt(file, BLOCK_F), CIPHER_F)


def a_block_is_read_once():
    with keyed() as file:
        fails(errno.ENODATA, file.read, 8)
        for length in 8, 9, 4096:
            file.write(BLOCK_0)
            equal(file.read(length), CIPHER_0)
            equal(file.read(length), b"")


def the_last_write_counts_with_the_key_of_its_time():
    with keyed() as file:
        file.write(BLOCK_0)
        file.write(BLOCK_F)
        set_key(KEY_F)
        equal(file.readall(), CIPHER_F)


def a_block_may_come_in_pieces():
    with keyed() as file:
        equal(os.writev(file.fileno(), [bytes(3), bytes(5)]), 8)
        pieces = [bytearray(5), bytearray(3)]
        equal(os.readv(file.fileno(), pieces), 8)
        equal(b"".join(pieces), CIPHER_0)


def bad_pointers_change_nothing():
    edge = mmap.PAGESIZE
    with open(os.open("/tmp", os.O_TMPFILE | os.O_RDWR), "r+b", buffering=0) as backing:
        backing.write(b"\xff" * 2 * edge)
        memory = memoryview(mmap.mmap(backing.fileno(), 2 * edge))
        backing.truncate(edge)
    with keyed() as file, device(KEY) as key:
        file.write(BLOCK_0)
        for start in edge, edge - 4:
            fails(errno.EFAULT, key.write, memory[start : start + 10])
            fails(errno.EFAULT, file.write, memory[start : start + 8])
            fails(errno.EFAULT, file.readinto, memory[start : start + 8])
        equal(file.read(8), CIPHER_0)
        equal(encrypt(file, BLOCK_F), CIPHER_F)


def only_one_way_files_share():
    with (
        keyed() as first,
        device(ENCRYPT) as second,
        device(ENCRYPT, "wb") as writer,
        device(ENCRYPT, "rb") as reader,
    ):
        first.write(BLOCK_0)
        fails(errno.ENODATA, reader.read, 8)
        writer.write(BLOCK_F)
        fails(errno.ENODATA, second.read, 8)
        equal(encrypt(second, BLOCK_F), CIPHER_F)
        equal(first.read(8), CIPHER_0)
        equal(reader.readall(), CIPHER_F)
        writer.write(BLOCK_0)
        equal(reader.readall(), CIPHER_0)


def two_processes_get_their_own_blocks_and_whole_keys():
    def work(key, block):
        wanted = VECTORS[KEY_0, block], VECTORS[KEY_F, block]
        with device(KEY) as keys, device(ENCRYPT) as file:
            for _ in range(100):
                keys.write(key)
                if (found := encrypt(file, block)) not in wanted:
                    raise AssertionError(f"{found!r} is under neither key")

    child = fork(lambda: work(KEY_F, BLOCK_F))
    try:
        work(KEY_0, BLOCK_0)
    finally:
        equal(wait(child), 0)


def from_the_shell():
    wanted = model(b"0123456789", b"abcdefgh")
    script = f"printf 0123456789 >{KEY} && printf abcdefgh >{ENCRYPT} && "
    script += f"! echo abcdefgh 2>&- >{ENCRYPT} && exec head -c 8 {ENCRYPT} >&$0"
    output, inlet = os.pipe()
    with open(output, "rb") as pipe:
        os.set_inheritable(inlet, True)
        status = run("bash", "-c", script, str(inlet))
        os.close(inlet)
        equal((status, pipe.read()), (0, wanted))


def the_key_is_secret_and_both_are_for_root():
    with device(KEY) as key:
        fails(errno.EINVAL, key.read, 10)
    for path in KEY, ENCRYPT:
        status = os.stat(path)
        equal((status.st_uid, oct(status.st_mode)), (0, "0o20600"))


def an_open_file_holds_the_module():
    for path in KEY, ENCRYPT:
        with device(path), open(f"/sys/module/{NAME}/refcnt", "rb") as count:
            equal(count.read(), b"1\n")
    equal(run("rmmod", NAME), 0)
    equal([os.path.exists(path) for path in (KEY, ENCRYPT)], [False, False])


# The first needs a fresh module, and the last unloads it.
CASES = [
    no_key_yet,
    published_vectors,
    random_blocks,
    wrong_lengths_change_nothing,
    a_block_is_read_once,
    the_last_write_counts_with_the_key_of_its_time,
    a_block_may_come_in_pieces,
    bad_pointers_change_nothing,
    only_one_way_files_share,
    two_processes_get_their_own_blocks_and_whole_keys,
    from_the_shell,
    the_key_is_secret_and_both_are_for_root,
    an_open_file_holds_the_module,
]


def unload():
    if os.path.exists(f"/sys/module/{NAME}"):
        equal(run("rmmod", NAME), 0)


def main():
    cases = CASES
    if patterns := [word for word in sys.argv[1:] if word != "-t"]:
        from fnmatch import fnmatchcase

        cases = [case for case in CASES if any(fnmatchcase(case.__name__, p) for p in patterns)]
    unload()
    equal(run("modprobe", MODULE), 0)
    print(f"TAP version 13\n1..{len(cases)}", flush=True)
    failed = False
    for number, case in enumerate(cases, 1):
        verdict = "ok"
        try:
            case()
        except Exception:
            import traceback

            print("# " + traceback.format_exc().strip().replace("\n", "\n# "))
            verdict, failed = "not ok", True
        print(verdict, number, f"present80.{case.__name__}", flush=True)
    unload()
    return failed


if __name__ == "__main__":
    sys.exit(main())
