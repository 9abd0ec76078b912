#include "daemon/pipeline/message.h"

#include <stdlib.h>
#include <string.h>

struct fl_message *fl_message_create(const struct fl_header *header, struct fl_origin origin)
{
    struct fl_message *message =
        malloc(sizeof *message + header->meta_length + header->detector_length);
    if (!message)
        return NULL;
    *message = (struct fl_message){.header = *header, .origin = origin, .received_ns = fl_now_ns()};
    if (header->meta)
        message->header.meta = memcpy(message->texts, header->meta, header->meta_length);
    if (header->detector)
        message->header.detector =
            memcpy(message->texts + header->meta_length, header->detector, header->detector_length);
    /* These are the daemon's to give, whatever the sender wrote. */
    message->header.seq.present = message->header.results.present = false;
    if (header->beam.present)
        message->task.beam = header->beam.value ? FL_BEAM_TOLD_ON : FL_BEAM_TOLD_OFF;
    zmq_msg_init(&message->part);
    return message;
}

void fl_message_set_pixels(struct fl_message *message, struct fl_buffer *buffer)
{
    const bool in_part = zmq_msg_size(&message->part) > 0;
    message->buffer = buffer;
    message->transit.filling_ns = fl_now_ns();
    message->task.input = in_part ? zmq_msg_data(&message->part) : buffer->data;
    message->task.input_view = in_part ? message->task.input : buffer->view;
}

void fl_message_use_block(struct fl_message *message)
{
    message->task.input_view = message->buffer->block;
    message->task.input_on_device = true;
}

void fl_verdict_set(struct fl_error *verdict, enum fl_loss loss, const char *reason)
{
    fl_error_set(verdict, "%s: %s", loss < FL_FIRST_REJECTION ? "dropped" : "rejected", reason);
}

void fl_message_shed(struct fl_message *message)
{
    zmq_msg_close(&message->part);
    zmq_msg_init(&message->part);
    fl_buffer_release(message->buffer);
    message->buffer = NULL;
    message->verdict = NULL;
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++) {
        fl_capture_release(message->captures[kind]);
        message->captures[kind] = NULL;
    }
}

void fl_message_destroy(struct fl_message *message)
{
    if (!message)
        return;
    fl_message_shed(message);
    fl_blob_release(message->mask);
    fl_buffer_release(message->task.result);
    fl_plan_release(message->task.plan);
    free(message->task.step_ns);
    free(message);
}
