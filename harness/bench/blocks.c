// SPDX-License-Identifier: GPL-2.0
/*
 * blocks SLICES DEVICE DEVICE: encrypt a chain of blocks through each device, a slice at a time and
 * in the order ABBA. Print, for each, the nanoseconds per block in its median slice, and the
 * chain's last block. The median leaves out the slices that an interrupt or the host broke into.
 */

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SLICE 128

struct subject {
	int fd;
	uint64_t block;
	int64_t *times;
};

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Not inlined, so that the very same instructions drive both devices. */
static __attribute__((noinline)) int64_t slice(int fd, uint64_t *block)
{
	int64_t start = now();

	for (int i = 0; i < SLICE; i++)
		if (write(fd, block, 8) != 8 || read(fd, block, 8) != 8)
			err(1, "a block did not go through");
	return now() - start;
}

static int compare(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

int main(int argc, char **argv)
{
	int slices = argc == 4 ? atoi(argv[1]) : 0;
	struct subject subjects[2] = {};

	if (slices < 1)
		errx(2, "usage: blocks SLICES DEVICE DEVICE");
	for (int i = 0; i < 2; i++) {
		subjects[i].times = calloc(slices, sizeof(int64_t));
		subjects[i].fd = open(argv[2 + i], O_RDWR);
		if (!subjects[i].times || subjects[i].fd < 0)
			err(1, "%s", argv[2 + i]);
	}
	for (int n = 0; n < slices; n++) {
		for (int i = 0; i < 2; i++) {
			struct subject *subject = &subjects[(n + i) % 2];

			subject->times[n] = slice(subject->fd, &subject->block);
		}
	}
	for (int i = 0; i < 2; i++) {
		qsort(subjects[i].times, slices, sizeof(int64_t), compare);
		printf("%f %016" PRIx64 "\n", (double)subjects[i].times[slices / 2] / SLICE,
		       subjects[i].block);
	}
	return 0;
}
