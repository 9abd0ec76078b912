#include "proto/dialects/native.h"

/** reference: dialects imagezmq
 *
 * | Program | Flag of the daemon |
 * |---|---|
 * | `ImageSender` | `--input tcp://0.0.0.0:5555,rep` |
 * | The same with `REQ_REP=False` | `--input tcp://camera:5555,sub,connect` |
 * | `ImageHub` | `--output tcp://hub:5555,req,connect,format=imagezmq` |
 * | The same with `REQ_REP=False` | `--output tcp://0.0.0.0:5557,format=imagezmq` |
 *
 * On an input, `msg` becomes `source` if it is a string, and otherwise goes into `meta`. A `rep`
 * input answers `OK` once it has taken the frame, or else `not taken: ` and the reason. The sender
 * waits for that answer, so restart it if the daemon was killed.
 *
 * An output writes fluorod's whole header, and adds `msg`: the frame's `source`, or else `fluorod`.
 * A `req` output holds the daemon back while its reader is slow or away.
 */

static enum fl_match detect(const struct fl_probe *probe)
{
    return probe->is_bare && json_object_get(probe->json, "msg") ? FL_MATCH_SURE : FL_MATCH_NONE;
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    json_t *msg = json_object_get(first, "msg");
    fl_name_set(&parse->header->source, json_string_value(msg));
    if (msg && !parse->header->source.present)
        fl_parse_set_meta(parse, json_pack("{sO}", "msg", msg));
    if (msg && json_object_size(first) == 1)
        return fl_fail(parse->error, -EINVAL,
                       "the image is a JPEG, expected its pixels: use send_image, not send_jpg");

    int rc = fl_key_read_dtype(parse, first, "dtype");
    if (rc == 0)
        rc = fl_key_read_shape(parse, first, false, &parse->header->shape);
    return rc < 0 ? rc : fl_parse_two_parts(parse);
}

static void write_header(struct fl_text *text, const struct fl_header *header, struct fl_part own)
{
    static const struct fl_optional_name ours = {"fluorod", true};
    fl_native_write_header(text, header, own);
    (void)fl_header_add_name(text, "msg", header->source.present ? &header->source : &ours);
}

const struct fl_dialect fl_dialect_imagezmq = {
    .name = "imagezmq",
    .summary = "the Python package imagezmq",
    .key = "msg",
    .detect = detect,
    .read = read_message,
    .write_header = write_header,
};
