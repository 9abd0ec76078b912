#include "daemon/pipeline/item.h"

#include <stdlib.h>
#include <string.h>

struct fl_item *fl_item_create(const struct fl_header *header, struct fl_origin origin)
{
    struct fl_item *item = malloc(sizeof *item + header->meta_length);
    if (!item)
        return NULL;
    *item = (struct fl_item){.header = *header, .origin = origin, .received_ns = fl_now_ns()};
    if (header->meta)
        item->header.meta = memcpy(item->meta, header->meta, header->meta_length);
    /* These are the daemon's to give, whatever the sender wrote. */
    item->header.seq.present = item->header.results.present = false;
    if (header->beam.present)
        item->task.beam = header->beam.value ? FL_BEAM_TOLD_ON : FL_BEAM_TOLD_OFF;
    zmq_msg_init(&item->message);
    return item;
}

void fl_item_set_pixels(struct fl_item *item, struct fl_buffer *buffer)
{
    const bool in_message = zmq_msg_size(&item->message) > 0;
    item->buffer = buffer;
    item->transit.filling_ns = fl_now_ns();
    item->task.input = in_message ? zmq_msg_data(&item->message) : buffer->data;
    item->task.input_view = in_message ? item->task.input : buffer->view;
}

void fl_item_release_pixels(struct fl_item *item)
{
    zmq_msg_close(&item->message);
    zmq_msg_init(&item->message);
    fl_buffer_release(item->buffer);
    item->buffer = NULL;
}

void fl_item_destroy(struct fl_item *item)
{
    if (!item)
        return;
    fl_item_release_pixels(item);
    fl_buffer_release(item->task.result);
    fl_plan_release(item->task.plan);
    free(item->task.step_ns);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        fl_capture_release(item->captures[kind]);
    free(item);
}
