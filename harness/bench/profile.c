// SPDX-License-Identifier: GPL-2.0
/*
 * A plug-in for QEMU that counts the instructions of each block of the guest's kernel.
 *
 * A program of the guest runs one of two marks, which are no-ops to the CPU. The first clears the
 * counts, and the second writes them to QEMU's log. All user code counts as the block at address 0.
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What we use of version 4 of the interface. Debian has no package with its header. */
struct block;
struct instruction;
struct scoreboard;
struct counter {
	struct scoreboard *board;
	size_t offset;
};

enum { CB_NO_REGS = 0, INLINE_ADD_U64 = 0 };

struct scoreboard *qemu_plugin_scoreboard_new(size_t size);
void *qemu_plugin_scoreboard_find(struct scoreboard *board, unsigned int cpu);
size_t qemu_plugin_tb_n_insns(const struct block *block);
uint64_t qemu_plugin_tb_vaddr(const struct block *block);
struct instruction *qemu_plugin_tb_get_insn(const struct block *block, size_t index);
size_t qemu_plugin_insn_data(const struct instruction *instruction, void *out, size_t len);
void qemu_plugin_outs(const char *text);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *block, void (*call)(unsigned int, void *),
					  int flags, void *data);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct block *block, int operation,
						       struct counter counter, uint64_t value);

int qemu_plugin_version = 4;

#define MAX_BLOCKS (1 << 22)

/* "nopl DISPLACEMENT(%rax)", as in meters.py. */
static const char START[] = "\x0f\x1f\x80PRF0", END[] = "\x0f\x1f\x80PRF1";

static struct scoreboard *board;
static uint64_t addresses[MAX_BLOCKS];
static size_t blocks = 1;

static void start(unsigned int cpu, void *unused)
{
	memset(qemu_plugin_scoreboard_find(board, cpu), 0, blocks * sizeof(uint64_t));
}

static void end(unsigned int cpu, void *unused)
{
	const uint64_t *counts = qemu_plugin_scoreboard_find(board, cpu);
	char line[64];

	for (size_t n = 0; n < blocks; n++) {
		if (!counts[n])
			continue;
		snprintf(line, sizeof(line), "block %" PRIx64 " %" PRIu64 "\n", addresses[n],
			 counts[n]);
		qemu_plugin_outs(line);
	}
}

static void translated(uint64_t id, struct block *block)
{
	uint64_t address = qemu_plugin_tb_vaddr(block);
	struct counter counter = { board, 0 };
	char first[sizeof(START)] = {};

	if (address >> 63) {
		if (blocks == MAX_BLOCKS) {
			fputs("profile: too many blocks\n", stderr);
			exit(1);
		}
		counter.offset = blocks * sizeof(uint64_t);
		addresses[blocks++] = address;
	}
	qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, INLINE_ADD_U64, counter,
							  qemu_plugin_tb_n_insns(block));

	qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, 0), first, sizeof(first) - 1);
	if (!strcmp(first, START))
		qemu_plugin_register_vcpu_tb_exec_cb(block, start, CB_NO_REGS, NULL);
	if (!strcmp(first, END))
		qemu_plugin_register_vcpu_tb_exec_cb(block, end, CB_NO_REGS, NULL);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	board = qemu_plugin_scoreboard_new(MAX_BLOCKS * sizeof(uint64_t));
	qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
	return 0;
}
