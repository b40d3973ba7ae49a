// SPDX-License-Identifier: GPL-2.0
/*
 * xsk OBJECT DEVICE copy|zerocopy receive|forward BATCH
 *
 * Takes pktgen's frames from the first queue through an AF_XDP socket, at most BATCH at a time, and
 * perhaps sends them back. It prints "ready", and on SIGTERM how many frames it has dealt with.
 */

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <linux/if_xdp.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Each ring can hold every chunk, so none is ever full. */
#define CHUNKS 2048
#define CHUNK_SIZE 2048
/* What one sendto() takes in copy mode. */
#define COPY_BATCH 32

struct ring {
	_Atomic __u32 *producer, *consumer, *flags;
	void *entries;
};

static volatile sig_atomic_t stopped;

static void stop(int signal)
{
	stopped = 1;
}

static long check(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static struct ring map_ring(int fd, const struct xdp_ring_offset *at, size_t entry, off_t offset)
{
	char *ring = mmap(NULL, at->desc + CHUNKS * entry, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_POPULATE, fd, offset);

	if (ring == MAP_FAILED)
		err(1, "mapping a ring");
	return (struct ring){ (void *)(ring + at->producer), (void *)(ring + at->consumer),
			      (void *)(ring + at->flags), ring + at->desc };
}

/* Returns the map of sockets. The program stays attached until we exit. */
static int attach(const char *path, int ifindex, bool zerocopy)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .flags = zerocopy ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);
	struct bpf_object *object = bpf_object__open(path);
	int program;

	check(object ? bpf_object__load(object) : -1, path);
	program = bpf_program__fd(bpf_object__find_program_by_name(object, "to_socket"));
	check(bpf_link_create(program, ifindex, BPF_XDP, &options), "attaching");
	return bpf_object__find_map_fd_by_name(object, "sockets");
}

static void swap_addresses(struct ethhdr *eth)
{
	struct ethhdr before = *eth;

	memcpy(eth->h_dest, before.h_source, ETH_ALEN);
	memcpy(eth->h_source, before.h_dest, ETH_ALEN);
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "usage: xsk OBJECT DEVICE copy|zerocopy receive|forward BATCH");

	bool zerocopy = !strcmp(argv[3], "zerocopy"), forward = !strcmp(argv[4], "forward");
	__u32 batch = atoi(argv[5]), size = CHUNKS, queue = 0, frames = 0;
	int fd = check(socket(AF_XDP, SOCK_RAW, 0), "socket");
	char *umem = aligned_alloc(4096, CHUNKS * CHUNK_SIZE);
	struct xdp_umem_reg area = { (__u64)umem, CHUNKS * CHUNK_SIZE, CHUNK_SIZE };
	struct sockaddr_xdp address = {
		.sxdp_family = AF_XDP,
		.sxdp_flags = XDP_USE_NEED_WAKEUP | (zerocopy ? XDP_ZEROCOPY : XDP_COPY),
		.sxdp_ifindex = if_nametoindex(argv[2]),
	};
	const int rings[] = { XDP_RX_RING, XDP_TX_RING, XDP_UMEM_FILL_RING,
			      XDP_UMEM_COMPLETION_RING };
	struct xdp_mmap_offsets at;
	socklen_t len = sizeof(at);

	check(setsockopt(fd, SOL_XDP, XDP_UMEM_REG, &area, sizeof(area)), "registering");
	for (int n = 0; n < 4; n++)
		check(setsockopt(fd, SOL_XDP, rings[n], &size, sizeof(size)), "making a ring");
	check(getsockopt(fd, SOL_XDP, XDP_MMAP_OFFSETS, &at, &len), "finding the rings");

	struct ring rx = map_ring(fd, &at.rx, sizeof(struct xdp_desc), XDP_PGOFF_RX_RING);
	struct ring tx = map_ring(fd, &at.tx, sizeof(struct xdp_desc), XDP_PGOFF_TX_RING);
	struct ring fill = map_ring(fd, &at.fr, sizeof(__u64), XDP_UMEM_PGOFF_FILL_RING);
	struct ring done = map_ring(fd, &at.cr, sizeof(__u64), XDP_UMEM_PGOFF_COMPLETION_RING);
	struct xdp_desc *received = rx.entries, *to_send = tx.entries;
	__u64 *empty = fill.entries, *sent = done.entries;
	__u32 filled = 0, completed = 0;

	for (; filled < CHUNKS; filled++)
		empty[filled] = filled * CHUNK_SIZE;
	*fill.producer = filled;

	int sockets = attach(argv[1], address.sxdp_ifindex, zerocopy);

	check(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	check(bpf_map_update_elem(sockets, &queue, &fd, 0), "adding the socket");
	signal(SIGTERM, stop);
	puts("ready");
	fflush(stdout);

	while (!stopped) {
		__u32 count = *rx.producer - frames, end;

		if (!count) {
			poll(&(struct pollfd){ fd, POLLIN }, 1, 1000);
			continue;
		}
		count = count < batch ? count : batch;
		for (end = frames + count; frames != end; frames++) {
			struct xdp_desc frame = received[frames % CHUNKS];

			if (forward) {
				swap_addresses((void *)(umem + frame.addr));
				to_send[frames % CHUNKS] = frame;
			} else {
				empty[filled++ % CHUNKS] = frame.addr;
			}
		}
		*rx.consumer = frames;
		if (forward) {
			*tx.producer = frames;
			for (__u32 n = 0; n < count; n += zerocopy ? count : COPY_BATCH)
				sendto(fd, NULL, 0, MSG_DONTWAIT, NULL, 0);
			for (end = *done.producer; completed != end; completed++)
				empty[filled++ % CHUNKS] = sent[completed % CHUNKS];
			*done.consumer = completed;
		}
		*fill.producer = filled;
	}
	printf("%u\n", frames);
	return 0;
}
