#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "clients/lib/copier.h"
#include "clients/lib/delivery.h"
#include "clients/lib/transport.h"
#include "proto/wire/address.h"

_Static_assert((int)FLUOROD_UINT8 == FL_UINT8 && (int)FLUOROD_UINT16 == FL_UINT16 &&
                   (int)FLUOROD_UINT32 == FL_UINT32 && (int)FLUOROD_INT16 == FL_INT16 &&
                   (int)FLUOROD_INT32 == FL_INT32 && (int)FLUOROD_FLOAT32 == FL_FLOAT32,
               "the public types are passed on as they are");

#define LARGEST_FRAME_BYTES ((size_t)FL_MAX_SIDE * FL_MAX_SIDE * sizeof(float))

struct fluorod_sender {
    struct fl_lanes lanes;
    struct fl_transport_writer *writer;
    struct fl_copier copier;
    struct fl_delivery_check delivery;
    struct fl_optional_flag beam;
    struct fl_optional_name mode;
    struct fl_optional_place origin;
    struct fl_tile_place tiling;

    struct {
        struct fl_optional_name name;
        int64_t frames, next_number;
    } series;

    /* The message that is being sent. */
    struct fl_header header;
    struct fl_text text;
    char text_bytes[FL_MAX_HEADER_BYTES + 1];
};

int fluorod_sender_open(struct fluorod_sender **out, const char *const *endpoints, size_t count,
                        unsigned flags)
{
    *out = NULL;
    struct fluorod_sender *sender = calloc(1, sizeof *sender);
    if (!sender)
        return fl_report(-ENOMEM, "no memory for a sender");

    struct fl_lanes *lanes = &sender->lanes;
    int rc = fl_lanes_parse(lanes, endpoints, count, flags, FL_INPUT);
    if (rc == 0)
        rc = lanes->endpoints->ring ? fl_ring_writer_open(&sender->writer, lanes)
                                    : fl_socket_writer_open(&sender->writer, lanes);
    if (rc < 0) {
        free(sender);
        return rc;
    }
    for (int i = 0; i < lanes->count; i++)
        sender->delivery.of_share |= lanes->endpoints[i].share;
    *out = sender;
    return 0;
}

/* It becomes the last of the addresses, unless it is one of those before: none may count twice. */
static int put_control(struct fl_delivery_check *delivery, int index, const char *address)
{
    if (index == FL_MAX_LANES)
        return fl_report(-EINVAL, "a sender takes at most %d control addresses", FL_MAX_LANES);
    struct fl_delivery_daemon daemon = {0};
    const int rc = fl_control_address(daemon.control, address ? address : "", fl_last_error());
    if (rc < 0)
        return rc;
    for (int i = 0; i < index; i++)
        if (strcmp(delivery->daemons[i].control, daemon.control) == 0)
            return 0;
    delivery->daemons[index] = daemon;
    delivery->count = index + 1;
    return 0;
}

int fluorod_sender_set_control(struct fluorod_sender *sender, const char *address)
{
    return put_control(&sender->delivery, 0, address);
}

int fluorod_sender_add_control(struct fluorod_sender *sender, const char *address)
{
    return put_control(&sender->delivery, sender->delivery.count, address);
}

void fluorod_sender_set_beam(struct fluorod_sender *sender, int beam)
{
    sender->beam = (struct fl_optional_flag){beam > 0, beam >= 0};
}

int fluorod_sender_set_tile(struct fluorod_sender *sender, int32_t row, int32_t column,
                            int32_t rows, int32_t columns)
{
    const struct fl_tile_place tiling = {rows, columns, row, column};
    if (rows && !fl_tiling_is_valid(tiling))
        return fl_report(-EINVAL, "there is no tile (%d, %d) in %d x %d, of at most %d in all", row,
                         column, rows, columns, FL_MAX_TILES);
    sender->tiling = rows ? tiling : (struct fl_tile_place){0};
    return 0;
}

static int set_name(struct fl_optional_name *name, const char *key, const char *value)
{
    if (!value)
        return 0;
    const size_t length = strlen(value);
    if (length > FL_MAX_NAME_BYTES)
        return fl_report(-EINVAL, "%s has %zu bytes, expected at most %d", key, length,
                         FL_MAX_NAME_BYTES);
    memcpy(name->value, value, length + 1);
    name->present = true;
    return 0;
}

int fluorod_sender_set_mode(struct fluorod_sender *sender, const char *mode)
{
    struct fl_optional_name name = {""};
    FL_TRY(set_name(&name, "mode", mode));
    sender->mode = name;
    return 0;
}

int fluorod_sender_set_origin(struct fluorod_sender *sender, int32_t x, int32_t y)
{
    const bool is_whole = x == -1 && y == -1;
    if (!is_whole && (x < 0 || y < 0 || x >= FL_MAX_SIDE || y >= FL_MAX_SIDE))
        return fl_report(-EINVAL, "the origin is (%d, %d), expected each from 0 to %d", x, y,
                         FL_MAX_SIDE - 1);
    sender->origin =
        is_whole ? (struct fl_optional_place){0} : (struct fl_optional_place){x, y, true};
    return 0;
}

static int refuse_length(void)
{
    return fl_report(-EINVAL, "meta makes the header longer than %d bytes", FL_MAX_HEADER_BYTES);
}

static int set_meta(struct fl_header *header, const char *meta)
{
    if (!meta)
        return 0;
    header->meta = meta;
    header->meta_length = strnlen(meta, FL_MAX_HEADER_BYTES);
    if (header->meta_length == FL_MAX_HEADER_BYTES)
        return refuse_length();

    const char *at = meta;
    const char *fault = fl_json_text_read(&at, meta + header->meta_length, NULL);
    if (!fault && at[strspn(at, " \t\r\n")])
        fault = "text after it";
    return fault ? fl_report(-EINVAL, "meta is not a JSON value: %s at byte %td", fault, at - meta)
                 : 0;
}

static int write_header(struct fluorod_sender *sender)
{
    sender->text = fl_text_over(sender->text_bytes, sizeof sender->text_bytes);
    if (fl_header_open(&sender->text, &sender->header) < 0)
        return fl_report(-EINVAL, "the series or the source is not UTF-8");
    fl_text_add(&sender->text, "}");
    if (sender->text.cut)
        return refuse_length();
    return 0;
}

static int check_form(const struct fluorod_header *header)
{
    if (header->size != sizeof *header)
        return fl_report(-EINVAL, "the header's size is %u, expected %zu: use fluorod_header_of()",
                         header->size, sizeof *header);
    if (header->dtype < 0 || header->dtype >= FL_DTYPE_COUNT)
        return fl_report(-EINVAL, "the dtype is %d, expected an enum fluorod_dtype", header->dtype);
    if (FL_MIN(header->width, header->height) < 1 ||
        FL_MAX(header->width, header->height) > FL_MAX_SIDE)
        return fl_report(-EINVAL, "the frame is " FL_SHAPE_FORMAT ", expected sides from 1 to %d",
                         FL_SHAPE_ARGS(*header), FL_MAX_SIDE);
    return 0;
}

static bool continues_series(const struct fluorod_sender *sender)
{
    const struct fl_optional_name *now = &sender->header.series, *before = &sender->series.name;
    return now->present == before->present && strcmp(now->value, before->value) == 0;
}

static int prepare_frame(struct fluorod_sender *sender, const struct fluorod_header *given)
{
    int rc = check_form(given);
    if (rc < 0)
        return rc;

    struct fl_header *header = &sender->header;
    *header = (struct fl_header){
        .kind = FL_MESSAGE_FRAME,
        .dtype = given->dtype,
        .shape = {given->width, given->height},
        .frame = {given->frame, given->frame != FLUOROD_ABSENT},
        .time_ns = {given->time_ns, given->time_ns != FLUOROD_ABSENT},
        .beam = sender->beam,
        .mode = sender->mode,
        .origin = sender->origin,
        .tiling = sender->tiling,
    };
    if (header->tiling.rows && !header->frame.present)
        return fl_report(-EINVAL, "a tile needs a frame number");
    rc = set_name(&header->series, "series", given->series);
    if (rc == 0)
        rc = set_name(&header->source, "source", given->source);
    if (rc == 0)
        rc = set_meta(header, given->meta);
    if (rc < 0)
        return rc;

    if (!header->frame.present && (sender->lanes.count > 1 || sender->lanes.endpoints->share)) {
        header->frame.value = continues_series(sender) ? sender->series.next_number : 0;
        header->frame.present = true;
    }
    return write_header(sender);
}

static int commit_prepared(struct fluorod_sender *sender, void *pixels, int64_t deadline)
{
    const struct fl_header *header = &sender->header;
    const int rc = sender->writer->commit(sender->writer, header, &sender->text, pixels, deadline);
    if (rc < 0)
        return rc;

    const int64_t before = continues_series(sender) ? sender->series.frames : 0;
    if (before && header->tiling.rows && header->frame.value < sender->series.next_number)
        return 0; /* a further tile of a frame that is counted */
    sender->series.frames = before + 1;
    sender->series.name = header->series;
    sender->series.next_number = header->frame.value < INT64_MAX ? header->frame.value + 1 : 0;
    return 0;
}

int fluorod_sender_acquire(struct fluorod_sender *sender, size_t bytes, void **pixels,
                           int timeout_ms)
{
    *pixels = NULL;
    if (bytes < 1 || bytes > LARGEST_FRAME_BYTES)
        return fl_report(-EINVAL, "a buffer of %zu bytes was asked for, expected 1 to %zu", bytes,
                         LARGEST_FRAME_BYTES);
    return sender->writer->acquire(sender->writer, bytes, pixels, fl_deadline_in(timeout_ms));
}

int fluorod_sender_gpu(const struct fluorod_sender *sender)
{
    return fl_gpu_number(sender->writer->gpu);
}

static int check_lent(struct fluorod_sender *sender, const void *pixels, size_t needed)
{
    const size_t bytes = sender->writer->lent_bytes(sender->writer, pixels);
    if (bytes == 0)
        return fl_report(-EINVAL, "the buffer was not acquired, or has been given back");
    if (bytes < needed)
        return fl_report(-EINVAL, "the frame needs %zu bytes, and its buffer has %zu", needed,
                         bytes);
    return 0;
}

int fluorod_sender_commit(struct fluorod_sender *sender, const struct fluorod_header *header,
                          void *pixels, int timeout_ms)
{
    int rc = prepare_frame(sender, header);
    if (rc == 0)
        rc = check_lent(sender, pixels, fl_header_pixel_bytes(&sender->header));
    return rc < 0 ? rc : commit_prepared(sender, pixels, fl_deadline_in(timeout_ms));
}

int fluorod_sender_cancel(struct fluorod_sender *sender, void *pixels)
{
    const int rc = check_lent(sender, pixels, 0);
    if (rc == 0)
        sender->writer->cancel(sender->writer, pixels);
    return rc;
}

int fluorod_sender_send(struct fluorod_sender *sender, const struct fluorod_header *header,
                        const void *pixels, int timeout_ms)
{
    const int64_t deadline = fl_deadline_in(timeout_ms);
    int rc = prepare_frame(sender, header);
    if (rc < 0)
        return rc;

    const size_t bytes = fl_header_pixel_bytes(&sender->header);
    void *copy;
    rc = sender->writer->acquire(sender->writer, bytes, &copy, deadline);
    if (rc < 0)
        return rc;
    if (fluorod_sender_gpu(sender) >= 0)
        rc = fl_gpu_copy(sender->writer->gpu, copy, pixels, bytes);
    else
        fl_copier_copy(&sender->copier, copy, pixels, bytes);
    if (rc == 0)
        rc = commit_prepared(sender, copy, deadline);
    if (rc < 0)
        sender->writer->cancel(sender->writer, copy);
    return rc;
}

int fluorod_sender_rejection(struct fluorod_sender *sender,
                             const struct fluorod_rejection **rejection, int timeout_ms)
{
    *rejection = NULL;
    if (sender->writer->rejection) {
        FL_TRY(sender->writer->rejection(sender->writer, rejection, fl_deadline_in(timeout_ms)));
        /* A tile's cell comes back before its frame is judged. */
        if (*rejection || !sender->tiling.rows)
            return 0;
    } else if (!sender->delivery.count) {
        return fl_report(-ENOTSUP,
                         "ZeroMQ carries nothing back; give the sender a control address");
    }
    *rejection = fl_delivery_next_loss(&sender->delivery);
    return 0;
}

static int end_series(struct fluorod_sender *sender, const char *series, int64_t deadline)
{
    sender->header = (struct fl_header){
        .kind = FL_MESSAGE_END,
        .frames = {sender->series.frames, true},
        .series = sender->series.name,
    };
    int rc = set_name(&sender->header.series, "series", series);
    if (rc == 0)
        rc = write_header(sender);
    if (rc < 0)
        return rc;

    /* Readers wait for the end, so it is sent even if it cannot be proven. */
    fl_delivery_begin(&sender->delivery, deadline);
    rc = sender->writer->announce(sender->writer, &sender->text, deadline);
    if (rc < 0 && rc != -EIO)
        return rc;
    memset(&sender->series, 0, sizeof sender->series);
    if (!sender->delivery.count)
        return rc;

    /* Accounts that add up without the frames of a lost lane hold those of an earlier series. */
    const struct fl_error unreached = *fl_last_error();
    FL_TRY(fl_delivery_await(&sender->delivery, sender->writer, &sender->header, deadline));
    return rc < 0 ? fl_report(rc, "%s", unreached.text) : 0;
}

int fluorod_sender_end(struct fluorod_sender *sender, const char *series, int timeout_ms)
{
    return end_series(sender, series, fl_deadline_in(timeout_ms));
}

int fluorod_sender_close(struct fluorod_sender *sender, int timeout_ms)
{
    if (!sender)
        return 0;
    const int64_t deadline = fl_deadline_in(timeout_ms);
    const bool open_series = sender->delivery.count && sender->series.frames;
    const int ended = open_series ? end_series(sender, NULL, deadline) : 0;
    const int closed = sender->writer->close(sender->writer, deadline);
    fl_copier_destroy(&sender->copier);
    fl_delivery_destroy(&sender->delivery);
    free(sender);
    return ended < 0 || closed < 0 ? -EIO : 0;
}
