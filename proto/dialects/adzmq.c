#include "proto/dialects/array.h"

/** reference: dialects adzmq
 *
 * Before version 1.4, ADZMQ wrote `htype` as a list and `shape` as [width, height]. Everything else
 * is as in [array-1.0](#array-10). If a fork mixes the two and the image comes out sheared, force
 * `format=array-1.0` or `format=adzmq`.
 *
 * The messages in the tests are built from ADZMQ's source code. The program itself has not been run
 * against the daemon.
 */

static enum fl_match detect(const struct fl_probe *probe)
{
    return json_object_get(probe->json, "type") &&
                   json_is_array(json_object_get(probe->json, "htype"))
               ? FL_MATCH_SURE
               : FL_MATCH_NONE;
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    return fl_array_read(parse, first, true);
}

const struct fl_dialect fl_dialect_adzmq = {
    .name = "adzmq",
    .summary = "areaDetector's ADZMQ before version 1.4",
    .key = "htype",
    .unescaped_key = "ndattr",
    .detect = detect,
    .read = read_message,
};
