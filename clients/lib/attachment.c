#include "clients/lib/attachment.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    /* Apart from the caller's timeout, so that one of 0 does not make every attempt fail. */
    ATTACH_MS = 10000,
};

static const char *name_of(const struct fl_attachment *attachment)
{
    return attachment->lanes->endpoints->text;
}

static int failed(const struct fl_attachment *attachment, const char *action, int rc)
{
    if (rc == -EPIPE)
        return fl_report(rc, "the daemon has closed %s", name_of(attachment));
    return fl_report(rc, "cannot %s %s: %s", action, name_of(attachment), strerror(-rc));
}

int fl_attachment_stalled(const struct fl_attachment *attachment)
{
    return fl_report(-ETIMEDOUT, "%s took nothing in time: the daemon may be waiting for a reader",
                     name_of(attachment));
}

static void sleep_until(const struct fl_attachment *attachment, short event, int64_t deadline)
{
    struct pollfd watch = {.fd = attachment->socket, .events = event};
    poll(&watch, 1, fl_deadline_left_ms(deadline));
}

void fl_attachment_wait(struct fl_attachment *attachment, int64_t deadline)
{
    if (!attachment->lanes->spin)
        fl_arrivals_poll(&attachment->arrivals, attachment->socket, deadline);
}

int fl_attachment_send(struct fl_attachment *attachment, struct fl_ring_descriptor descriptor,
                       const struct fl_text *text, int64_t deadline)
{
    int rc;
    while ((rc = fl_ring_send(attachment->socket, descriptor, text ? text->data : NULL,
                              text ? text->length : 0, -1, 0)) == -EAGAIN) {
        if (fl_now_ns() >= deadline)
            return fl_attachment_stalled(attachment);
        sleep_until(attachment, POLLOUT, deadline);
    }
    return rc < 0 ? failed(attachment, "write to", rc) : 0;
}

int fl_attachment_set_fence(const struct fl_attachment *attachment, struct fl_ring_descriptor cell)
{
    if (attachment->gpu.context)
        return fl_gpu_set_fence(&attachment->gpu, cell.cell, cell.ticket);
    if (attachment->fences.address)
        ((_Atomic uint64_t *)attachment->fences.address)[cell.cell] = cell.ticket;
    return 0;
}

static void unmap(const struct fl_attachment *attachment, struct fl_shared_block *mapping)
{
    if (mapping->address && attachment->gpu.context)
        fl_gpu_unmap(&attachment->gpu, *mapping);
    else if (mapping->address)
        munmap(mapping->address, mapping->size);
    *mapping = (struct fl_shared_block){0};
}

static int map_on_host(struct fl_attachment *attachment, struct fl_shared_block *mapping, int fd)
{
    const int access = PROT_READ | (attachment->writable ? PROT_WRITE : 0);
    struct stat file;
    /* Populated now, so that no frame meets a page fault. */
    char *memory = fstat(fd, &file) < 0
                       ? MAP_FAILED
                       : mmap(NULL, (size_t)file.st_size, access, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (memory == MAP_FAILED)
        return failed(attachment, "map a cell of", -errno);
    *mapping = (struct fl_shared_block){memory, (size_t)file.st_size};
    return 0;
}

static int admit_cell(struct fl_attachment *attachment, const struct fl_ring_descriptor *named,
                      int fd)
{
    if (named->cell > (attachment->fences.address ? FL_RING_MAX_CELLS - 1 : FL_RING_MAX_CELL_INDEX))
        return failed(attachment, "map a cell of", -EPROTO);
    struct fl_shared_block *mapping = &attachment->mappings[named->cell];
    if (fd >= 0) {
        unmap(attachment, mapping);
        FL_TRY(attachment->gpu.context ? fl_gpu_map(&attachment->gpu, mapping, named->bytes, fd)
                                       : map_on_host(attachment, mapping, fd));
    }
    const bool inside = named->bytes && named->bytes <= mapping->size &&
                        named->offset <= mapping->size - named->bytes;
    return inside ? 0 : failed(attachment, "map a cell of", -EPROTO);
}

static int admit_device(struct fl_attachment *attachment, const char *text, ssize_t length, int fd)
{
    attachment->writable = true;
    FL_TRY(map_on_host(attachment, &attachment->fences, fd));
    if (attachment->fences.size < FL_RING_FENCE_BYTES)
        return failed(attachment, "attach to", -EPROTO);
    struct fl_gpu_name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)length, text);
    return length ? fl_gpu_open(&attachment->gpu, name.text, attachment->fences.address) : 0;
}

ssize_t fl_attachment_take(struct fl_attachment *attachment, struct fl_ring_descriptor *descriptor,
                           char *text, size_t size)
{
    int fd;
    const ssize_t length = fl_ring_receive(attachment->socket, descriptor, text, size, &fd, 0);
    if (length < 0)
        return length == -EAGAIN ? length : failed(attachment, "read", (int)length);

    if (descriptor->kind == FL_RING_RESULT)
        fl_arrivals_add(&attachment->arrivals, fl_now_ns());
    int rc = 0;
    if (descriptor->kind == FL_RING_GRANT || descriptor->kind == FL_RING_RESULT)
        rc = admit_cell(attachment, descriptor, fd);
    else if (descriptor->kind == FL_RING_WELCOME && descriptor->offset == FL_RING_ON_DEVICE &&
             !attachment->cells)
        rc = admit_device(attachment, text, length, fd);
    if (fd >= 0)
        close(fd);
    if (rc < 0)
        return rc;
    if (descriptor->kind == FL_RING_REFUSE)
        return fl_report(-ECONNREFUSED, "%s refused: %.*s", name_of(attachment), (int)length, text);
    return length;
}

static int connect_socket(struct fl_attachment *attachment)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = attachment->lanes->endpoints->address;
    memcpy(address.sun_path, path, strnlen(path, sizeof address.sun_path - 1));

    attachment->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (attachment->socket < 0 ||
        connect(attachment->socket, (struct sockaddr *)&address, sizeof address) < 0)
        return failed(attachment, "attach to", -errno);
    return 0;
}

static int greet(struct fl_attachment *attachment, struct fl_ring_descriptor request)
{
    const int64_t deadline = fl_deadline_in(ATTACH_MS);
    struct fl_ring_descriptor answer;
    char sentence[sizeof(struct fl_error)];
    ssize_t rc;

    /* If this fails, the reason is still to be read. */
    fl_ring_send(attachment->socket, request, NULL, 0, -1, 0);
    while ((rc = fl_attachment_take(attachment, &answer, sentence, sizeof sentence)) == -EAGAIN) {
        if (fl_now_ns() >= deadline)
            return failed(attachment, "attach to", -ETIMEDOUT);
        sleep_until(attachment, POLLIN, deadline);
    }
    if (rc < 0)
        return (int)rc;
    if (answer.kind != FL_RING_WELCOME || answer.cell < 1 || answer.cell > FL_RING_MAX_CELLS)
        return failed(attachment, "attach to", -EPROTO);
    attachment->cells = (int)answer.cell;
    return 0;
}

int fl_attachment_open(struct fl_attachment *attachment, const struct fl_lanes *lanes,
                       enum fl_ring_kind kind, size_t bytes)
{
    const struct fl_ring_descriptor request = {
        .kind = kind,
        .cell = (uint32_t)lanes->endpoints->queue,
        .offset = lanes->endpoints->gpu ? FL_RING_ON_DEVICE : 0,
        .bytes = bytes,
    };
    *attachment = (struct fl_attachment){.lanes = lanes, .writable = kind == FL_RING_PRODUCE};

    int rc = connect_socket(attachment);
    if (rc == 0)
        rc = greet(attachment, request);
    if (rc < 0)
        fl_attachment_close(attachment);
    return rc;
}

void fl_attachment_close(struct fl_attachment *attachment)
{
    if (attachment->socket < 0)
        return;
    for (size_t cell = 0; cell < FL_COUNT(attachment->mappings); cell++)
        unmap(attachment, &attachment->mappings[cell]);
    /* Before the hang-up, after which the daemon waits for no fence. */
    fl_gpu_close(&attachment->gpu);
    unmap(attachment, &attachment->fences);
    close(attachment->socket);
    attachment->socket = -1;
}
