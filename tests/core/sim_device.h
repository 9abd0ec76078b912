/* A simulated GPU, for one thread unless it has a host. It queues work by stream, and runs it with
 * the CPU's kernels in a random order that the events allow, which a seed replays. Its clock is
 * virtual: a copy takes a nanosecond a byte, and a launch `ns_per_row` for each row. As on a
 * GPU, the host crashes if it touches the device's memory. */
#ifndef FL_TESTS_CORE_SIM_DEVICE_H
#define FL_TESTS_CORE_SIM_DEVICE_H

#include "streams/device.h"

/* What lets several threads share the device, and has the say on its faults. */
struct sim_host {
    int64_t (*enter)(void); /* locks; returns the time that has been skipped so far */
    void (*leave)(void);
    int (*fault)(bool allocates); /* 0, -ENOMEM or -EIO */
};

struct sim_options {
    uint64_t seed;
    int64_t ns_per_row;
    unsigned
        ignored_waits; /* a bit for each stream that runs on as if it had not been told to wait */
    int64_t failing_call; /* counted from 1; 0 for none. Allocations fail once, others for good */
    const struct sim_host *host; /* or NULL */
};

struct fl_device *sim_device_open(struct sim_options options);

/* Lets time pass on the host. */
void sim_device_pause(struct fl_device *device, int64_t ns);

/* The calls so far that could have failed. */
int64_t sim_device_calls(const struct fl_device *device);
/* Blocks, pins and events that have not been given back. */
int sim_device_holdings(const struct fl_device *device);

#endif
