/* The packets of the shared ring's SOCK_SEQPACKET socket. daemon/ring/ring.c describes the
 * exchange. */
#ifndef FL_PROTO_WIRE_RING_H
#define FL_PROTO_WIRE_RING_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    FL_RING_MAGIC = 0x31524c46, /* "FLR1": the last byte is the protocol's version */
    FL_RING_MAX_CELLS = 32,     /* that one peer may hold */
    FL_RING_MAX_CELL_INDEX = 1023,
    FL_RING_ON_DEVICE = 1, /* as the `offset` of a first packet and of its WELCOME */
    FL_RING_FENCE_BYTES = FL_RING_MAX_CELLS * sizeof(uint64_t),
};

enum fl_ring_kind {
    FL_RING_PRODUCE = 1, /* peer, first: `cell` cells (0 for the default) of `bytes` each */
    FL_RING_READ = 2,    /* peer, first: up to `cell` results at a time (0 for the default) */
    FL_RING_VIEW = 3,    /* as READ, but the daemon never waits for this peer */
    FL_RING_WELCOME = 4, /* daemon: `cell` cells are agreed. On a device, the fences' file
                            comes with it, and the GPU's name follows */
    FL_RING_REFUSE = 5,  /* daemon: a sentence follows, and then the hang-up */
    FL_RING_GRANT = 6,   /* daemon: `cell` may be filled, and sent under `ticket`; a verdict
                            follows if its last frame was lost */
    FL_RING_FRAME = 7,   /* producer: `cell` holds `bytes` of pixels; the header follows */
    FL_RING_RESULT = 8,  /* daemon: `cell` holds `bytes` at `offset`; the header follows */
    FL_RING_RELEASE = 9, /* reader: done with `cell` and `ticket` */
    FL_RING_EVENT = 10,  /* producer or daemon: an end of series follows */
    FL_RING_HOLD = 11,   /* as READ, but the daemon waits under --overload drop too */
};

/* Starts every packet, little-endian. A GRANT or RESULT carries a file descriptor when the cell's
 * memory is new to the peer; it replaces what the peer had mapped for that cell. */
struct fl_ring_descriptor {
    uint32_t magic, kind, cell, offset;
    uint64_t ticket, bytes;
};

/* Sends one packet: `descriptor` with its magic filled in, `length` bytes of `text`, and `fd`
 * unless that is -1. `flags` are sendmsg's. Raises no SIGPIPE, and carries on after a signal.
 * Returns 0 or a negative errno. */
int fl_ring_send(int socket, struct fl_ring_descriptor descriptor, const char *text, size_t length,
                 int fd, int flags);

/* Receives one packet and returns the length of its text, which is not terminated. `*fd` becomes
 * the file descriptor that came with it, for the caller to close, or -1 (always after a failure);
 * with `fd` NULL none is accepted. `flags` are recvmsg's. Carries on after a signal.
 *
 * Fails with -EPIPE once the peer has hung up and all that it sent has been read, -EBADMSG for a
 * short packet or a wrong magic, -EMSGSIZE for text longer than `size` (`descriptor` is then
 * valid), -EMFILE if there was no room for the file descriptor, or another negative errno. */
ssize_t fl_ring_receive(int socket, struct fl_ring_descriptor *descriptor, char *text, size_t size,
                        int *fd, int flags);

#endif
