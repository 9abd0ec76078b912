/* imagezmq: our own two keys, and a `msg` that is usually the camera's name. */
#include "proto/dialects/dialects.h"

int fl_imagezmq_read(const struct fl_parse *parse, const json_t *first)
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
