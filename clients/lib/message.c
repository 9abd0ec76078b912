#include "clients/lib/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "clients/lib/library.h"

/* Returns the member's value, if it has this key. The daemon writes no space around the colon. */
static const char *value_of(const char *member, const char *key)
{
    return strncmp(member, key, strlen(key)) == 0 ? member + strlen(key) : NULL;
}

static void read_addition(struct fl_client_message *message, const char *member)
{
    const char *value;
    if ((value = value_of(member, "\"first_seq\":")))
        message->first_seq = strtoll(value, NULL, 10);
    else if ((value = value_of(member, "\"ticket\":")))
        message->ticket = strtoll(value, NULL, 10);
    else if ((value = value_of(member, "\"summed\":")))
        message->summed = strtoll(value, NULL, 10);
    else if (value_of(member, "\"again\":true"))
        message->again = true;
}

static bool is_shown(const char *member)
{
    static const char *const keys[] = {
        "\"dtype\"", "\"shape\"", "\"frame\"", "\"time_ns\"", "\"series\"", "\"source\"",
        "\"meta\"",  "\"seq\"",   "\"event\"", "\"results\"", "\"frames\"", "\"compression\"",
    };
    member += strspn(member, " \t\r\n");
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (strncmp(member, keys[i], strlen(keys[i])) == 0)
            return true;
    return false;
}

/* Returns the ',' or '}' after a member of an object, or the terminator. */
static const char *end_of_member(const char *at)
{
    bool quoted = false;
    for (int depth = 0; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && depth == 0 && (*at == ',' || *at == '}'))
            break;
        else if (!quoted)
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    }
    return at;
}

/* Copies the header less the members that only `json` shows, and returns the new length. Parsing
 * their numbers would take longer than all the rest of receiving a small frame. */
static size_t abridge(struct fl_client_message *message)
{
    const char *text = message->text;
    char *out = message->abridged;
    size_t length = 0;
    const char *at = text + strspn(text, " \t\r\n");
    while (*at == (length ? ',' : '{')) {
        const char *member = at + 1;
        if (length == 0)
            out[length++] = '{';
        at = end_of_member(member);
        if (!is_shown(member)) {
            read_addition(message, member);
            continue;
        }
        if (length > 1)
            out[length++] = ',';
        memcpy(out + length, member, (size_t)(at - member));
        length += (size_t)(at - member);
    }
    out[length] = *at;
    return length + (*at != '\0');
}

static int64_t integer_of(struct fl_optional_integer integer)
{
    return integer.present ? integer.value : FLUOROD_ABSENT;
}

static const char *name_of(const struct fl_optional_name *name)
{
    return name->present ? name->value : NULL;
}

static void show_header(struct fl_client_message *message)
{
    const struct fl_header *header = &message->header;
    message->shown = (struct fluorod_header){
        .size = sizeof message->shown,
        .dtype = header->dtype,
        .width = header->shape.width,
        .height = header->shape.height,
        .frame = integer_of(header->frame),
        .time_ns = integer_of(header->time_ns),
        .series = name_of(&header->series),
        .source = name_of(&header->source),
        .meta = header->meta,
    };
    if (header->meta)
        message->abridged[header->meta + header->meta_length - message->abridged] = '\0';
}

static int decompress(struct fl_client_message *message)
{
    const struct fl_header *header = &message->header;
    struct fluorod_result *result = &message->result;
    const struct fl_packed packed = {header->compression, result->pixels, result->bytes,
                                     fl_header_pixel_bytes(header), fl_dtype_size(header->dtype)};
    struct fl_error cause;
    zmq_msg_t plain;
    if (zmq_msg_init_size(&plain, packed.plain_bytes) < 0)
        return fl_report(-ENOMEM, "no memory for a result");
    if (fl_decode(&packed, zmq_msg_data(&plain), &cause) < 0) {
        zmq_msg_close(&plain);
        return fl_report(-EBADMSG, "a result cannot be read: %s", cause.text);
    }
    zmq_msg_move(&message->part, &plain);
    result->pixels = zmq_msg_data(&message->part);
    result->bytes = packed.plain_bytes;
    return 0;
}

int fl_message_decode(struct fl_client_message *message)
{
    struct fl_header *header = &message->header;
    struct fluorod_result *result = &message->result;
    struct fl_error cause;

    message->text[message->length] = '\0';
    message->first_seq = message->ticket = -1;
    message->summed = 0;
    message->again = false;
    const size_t length = abridge(message);
    if (fl_header_parse(header, message->abridged, length, &cause) < 0)
        return fl_report(-EBADMSG, "a result cannot be read: %s", cause.text);
    if (header->kind == FL_MESSAGE_PADDING)
        return 0;

    const bool is_frame = header->kind == FL_MESSAGE_FRAME;
    const int rc = is_frame && header->compression && message->in_part ? decompress(message) : 0;
    if (rc < 0)
        return rc;
    const size_t expected = is_frame ? fl_header_pixel_bytes(header) : 0;
    if (result->bytes != expected)
        return fl_report(-EBADMSG, "a result has %zu bytes of pixels, expected %zu", result->bytes,
                         expected);

    show_header(message);
    result->seq = integer_of(is_frame ? header->seq : header->results);
    result->header = &message->shown;
    result->json = message->text;
    return 0;
}
