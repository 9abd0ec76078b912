#include "daemon/config/key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "kernels/stages/list.h"
#include "proto/dialects/dialect.h"
#include "proto/recording/writer.h"
#include "proto/wire/address.h"
#include "streams/pipeline.h"

const char *const fl_overload_names[] = {"block", "drop", NULL};

static int set_dtype(const struct fl_flag *key, void *field, const char *text,
                     struct fl_error *error)
{
    enum fl_dtype dtype;
    bool swapped;
    const bool known = fl_dtype_parse(text, &dtype, &swapped) && !swapped;
    return fl_flag_set_choice(key, field, known ? fl_dtype_names[dtype] : text, error);
}

static int copy_text(const struct fl_flag *key, void *field, const char *text,
                     struct fl_error *error)
{
    if (!*text && key->traits & FL_FLAG_IS_PATH)
        return fl_flag_refuse(error, text, "a path");
    free(*(char **)field);
    *(char **)field = strdup(text);
    return *(char **)field ? 0 : fl_fail(error, -ENOMEM, "no memory");
}

static int set_chain(const struct fl_flag *key, void *field, const char *text,
                     struct fl_error *error)
{
    struct fl_chain chain;
    const int rc = fl_chain_parse(&chain, &fl_catalog, text, error);
    fl_chain_free(&chain);
    return rc < 0 ? rc : copy_text(key, field, text, error);
}

static int set_isa(const struct fl_flag *key, void *field, const char *text, struct fl_error *error)
{
    int index;
    const int rc = fl_flag_set_choice(key, &index, text, error);
    return rc < 0 ? rc : copy_text(key, field, key->choices[index], error);
}

static int set_file_version(const struct fl_flag *key, void *field, const char *text,
                            struct fl_error *error)
{
    if (fl_flag_set_int(key, field, text, error) == 0)
        return 0;
    return fl_flag_refuse(error, text, "1; a file of a later format needs a later fluorod");
}

static int add_word(const struct fl_flag *key, void *field, const char *text,
                    struct fl_error *error)
{
    struct fl_words *words = field;
    char **each = realloc(words->each, (words->count + 1) * sizeof *each);
    if (!each)
        return fl_fail(error, -ENOMEM, "no memory");
    words->each = each;
    each[words->count] = NULL;
    return copy_text(key, &each[words->count++], text, error);
}

static int add_plane(const struct fl_flag *key, void *field, const char *text,
                     struct fl_error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return fl_flag_refuse(error, text, "NAME=FILE");
    return add_word(key, field, text, error);
}

static int set_control(const struct fl_flag *key, void *field, const char *text,
                       struct fl_error *error)
{
    (void)key;
    return fl_control_parse(field, text, error);
}

static int set_instance(const struct fl_flag *key, void *field, const char *text,
                        struct fl_error *error)
{
    const int rc = fl_instance_check(text, error);
    return rc < 0 ? rc : copy_text(key, field, text, error);
}

static int set_ring(const struct fl_flag *key, void *field, const char *text,
                    struct fl_error *error)
{
    char spelled[2 * FL_MAX_ENDPOINT_BYTES];
    snprintf(spelled, sizeof spelled, "%s%s", strstr(text, "://") ? "" : "ring://", text);
    struct fl_endpoint endpoint;
    const int rc = fl_endpoint_parse(&endpoint, spelled, FL_INPUT, error);
    if (rc == 0 && (!endpoint.ring || strchr(text, ',')))
        return fl_flag_refuse(error, text, "a path without a comma");
    return rc < 0 ? rc : copy_text(key, field, endpoint.address, error);
}

static int add_endpoint(const struct fl_flag *key, void *field, const char *text,
                        struct fl_error *error)
{
    struct fl_endpoints *endpoints = field;
    if (endpoints->count == FL_MAX_ENDPOINTS)
        return fl_fail(error, -EINVAL, "there can be at most %d", FL_MAX_ENDPOINTS);

    struct fl_endpoint *endpoint = &endpoints->each[endpoints->count++];
    const bool is_input = key->offset == offsetof(struct fl_config, inputs);
    const int rc =
        fl_dialect_parse_endpoint(endpoint, text, is_input ? FL_INPUT : FL_OUTPUT, error);
    if (rc == 0 && endpoint->ring)
        return fl_flag_refuse(error, text,
                              "a ZeroMQ endpoint; the ring is offered with --ring PATH");
    return rc;
}

static int set_regulation(const struct fl_flag *key, void *field, const char *text,
                          struct fl_error *error)
{
    (void)key;
    return fl_endpoint_parse(field, text, FL_REGULATION, error);
}

static int set_http(const struct fl_flag *key, void *field, const char *text,
                    struct fl_error *error)
{
    (void)key;
    struct fl_http_address *address = field;
    if (!fl_http_address_parse(address, text) || address->port < 0)
        return fl_flag_refuse(error, text, "HOST:PORT, like 127.0.0.1:8080 or [::1]:8080");
    return 0;
}

static int add_http_name(const struct fl_flag *key, void *field, const char *text,
                         struct fl_error *error)
{
    struct fl_http_address address;
    if (!fl_http_address_parse(&address, text) || address.port >= 0)
        return fl_flag_refuse(error, text, "a host's name, without a port");
    return add_word(key, field, text, error);
}

static int add_marker(const struct fl_flag *key, void *field, const char *text,
                      struct fl_error *error)
{
    (void)key;
    return fl_markers_add(field, text, error);
}

static int set_cpus(const struct fl_flag *key, void *field, const char *text,
                    struct fl_error *error)
{
    (void)key;
    static cpu_set_t allowed; /* asked for once, since by a reload this very key has narrowed it */
    cpu_set_t *cpus = field;
    if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return fl_fail(error, -EINVAL, "this process's CPUs are unknown: %s", strerror(errno));

    for (const char *at = text;; at++) {
        char *end;
        const long first = strtol(at, &end, 10);
        const long last = end > at && *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (end == at || end[-1] == '-' || first < 0 || last < first || (*end && *end != ','))
            return fl_flag_refuse(error, text, "a list of CPUs like 2,4-7");
        for (long cpu = first; cpu <= last; cpu++) {
            if (cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, &allowed))
                return fl_fail(error, -EINVAL, "'%s' has CPU %ld, which this process may not use",
                               text, cpu);
            CPU_SET(cpu, cpus);
        }
        at = end;
        if (!*at)
            return 0;
    }
}

static const char *const backends[] = {"auto", "cuda", "cpu", NULL};
static const char *const instruction_sets[] = {"avx512", "avx2", "baseline", NULL};

static const char *const coding_names[] = {"auto", "host", "device", NULL};

#define AT(member) offsetof(struct fl_config, member)
#define FILES (FL_FLAG_REPEATS | FL_FLAG_IS_PATH | FL_FLAG_RELOADS)

const struct fl_flag fl_config_keys[] = {
    {.help = "Frames in and out"},
    {"input", "ENDPOINT", "where frames come from", add_endpoint, AT(inputs),
     "tcp://127.0.0.1:5555", .traits = FL_FLAG_REPEATS | FL_FLAG_IS_ENDPOINT},
    {"output", "ENDPOINT", "where results go; add ,push to lose none", add_endpoint, AT(outputs),
     "tcp://127.0.0.1:5556", .traits = FL_FLAG_REPEATS | FL_FLAG_IS_ENDPOINT},
    {"regulation", "ENDPOINT", "where each frame's request to the generator goes", set_regulation,
     AT(regulation), .traits = FL_FLAG_IS_ENDPOINT},
    {"ring", "PATH", "offer the shared ring on this Unix socket", set_ring, AT(ring)},
    {"control", "ADDRESS", "the control socket; by default in the runtime directory", set_control,
     AT(control), .traits = FL_FLAG_IS_ENDPOINT},
    {"key", "FILE", "the daemon's secret key, for the endpoints that have allow-keys=PATH",
     copy_text, AT(key), .traits = FL_FLAG_IS_PATH},
    {"insecure", NULL, "allow control from other hosts without keys", fl_flag_set_switch,
     AT(insecure)},
    {"http", "HOST:PORT", "serve the live page and /metrics here", set_http, AT(http)},
    {"http-control", NULL, "let the page change settings, given its token", fl_flag_set_switch,
     AT(http_control)},
    {"http-name", "NAME", "a further name under which the page is reached", add_http_name,
     AT(http_names), .traits = FL_FLAG_REPEATS},
    {"reorder", "N", "put frames back in order within a window of N", fl_flag_set_int, AT(reorder),
     "0", 0, FL_MAX_REORDER},
    {"reorder-ms", "MS", "how long to wait for a frame that is out of order", fl_flag_set_int,
     AT(reorder_ms), "200", 0, 60000},
    {"tile-ms", "MS", "how long a frame waits for the rest of its tiles", fl_flag_set_int,
     AT(tile_ms), "500", 1, 60000},
    {"overload", "WHAT", "block or drop, when no slot is free", fl_flag_set_choice, AT(overload),
     "block", .choices = fl_overload_names},
    {"max-frame-bytes", "BYTES", "reject larger frames", fl_flag_set_bytes, AT(max_frame_bytes),
     "256M", 1, 0x1p30},
    {"queue-bytes", "BYTES", "what ZeroMQ should hold for each peer", fl_flag_set_bytes,
     AT(queue_bytes), "128M", 1, 0x1p40},

    {.help = "Pixels"},
    {"chain", "TEXT", "the stages, or a preset; 'fluorod-ctl stages' lists them", set_chain,
     AT(chain), "offset | gain | defect | regulate", .traits = FL_FLAG_RELOADS},
    {"dark", "FILE", "the dark frame; a stack, or several, are averaged", add_word,
     AT(references[FL_DARK]), .traits = FILES},
    {"flat", "FILE", "the flat, as acquired; a stack, or several, are averaged", add_word,
     AT(references[FL_FLAT]), .traits = FILES},
    {"gain", "FILE", "in place of a flat: float32 factors, or uint16 compressed gain", add_word,
     AT(references[FL_GAIN]), .traits = FILES},
    {"defects", "FILE", "pixels to repair: an image or a list", add_word,
     AT(references[FL_DEFECTS]), .traits = FILES},
    {"mask", "FILE", "gaps and pixels outside the field: an image or a list", add_word,
     AT(references[FL_MASK]), .traits = FILES},
    {"jungfrau-pedestal", "FILE", "a JUNGFRAU's pedestals in G0, G1 and G2; may be one a module",
     add_word, AT(references[FL_JUNGFRAU_PEDESTAL]), .traits = FILES},
    {"jungfrau-gain", "FILE", "its counts per keV in each of those", add_word,
     AT(references[FL_JUNGFRAU_GAIN]), .traits = FILES},
    {"plane", "NAME=FILE", "an image that a formula reads as NAME", add_plane,
     AT(references[FL_PLANE]), .traits = FILES},
    {"saturation", "N", "a raw pixel from N up is saturated; by default the type's largest",
     fl_flag_set_double, AT(saturation), NULL, 1e-30, 1e38},
    {"invalid", "N", "the detector's marker for no data; 'ones' for all bits set", add_marker,
     AT(invalid), .traits = FL_FLAG_REPEATS},
    {"output-type", "TYPE",
     "auto, which loses nothing; or uint8, uint16, uint32, int16, int32 or float32", set_dtype,
     AT(output_type), "auto", .choices = fl_output_type_names},
    {"pedestal", "N", "added to integer results, to keep values below 0", fl_flag_set_int,
     AT(pedestal), "0", -0x1p24, 0x1p24, .traits = FL_FLAG_RELOADS},
    {"state-dir", "DIR", "where calibration sets are kept; by default the XDG state directory",
     copy_text, AT(state_dir), .traits = FL_FLAG_IS_PATH},
    {"set-memory", "BYTES",
     "what the saved sets may take that are kept ready for frames with a mode", fl_flag_set_bytes,
     AT(set_memory), "2G", 0, 0x1p40},

    {.help = "Recording"},
    {"record-dir", "DIR", "the only place where recordings may go", copy_text, AT(record_dir),
     .traits = FL_FLAG_IS_PATH},
    {"record-backlog", "BYTES", "what may wait for the disk before a recording holds frames back",
     fl_flag_set_bytes, AT(record_backlog), "256M", 1, 0x1p40},
    {"record-last", "BYTES", "memory for the frames that 'record last' saves; 0 is off",
     fl_flag_set_bytes, AT(record_last), "0", 0, 0x1p40},
    {"record-last-keeps", "WHAT", "what that memory keeps: results, raw or both",
     fl_flag_set_choice, AT(record_last_keeps), "both", .choices = fl_contents_names},

    {.help = "Device and latency"},
    {"backend", "WHICH", "cuda, cpu, or auto for the CPU only where there is no GPU",
     fl_flag_set_choice, AT(backend), "auto", .choices = backends},
    {"device", "N", "the number of the GPU", fl_flag_set_int, AT(device), "0", 0, 255},
    {"interpret", NULL, "compile no GPU kernels for the chain: use the slower general ones",
     fl_flag_set_switch, AT(interpret)},
    {"threads", "N", "threads of the CPU back end; 0 is one for each core", fl_flag_set_int,
     AT(threads), "0", 0, 256},
    {"isa", "NAME", "of the CPU back end: avx512, avx2 or baseline; by default the best", set_isa,
     AT(isa), .choices = instruction_sets},
    {"slots", "N", "frames or batches on the device at once; 2 is double buffering",
     fl_flag_set_int, AT(slots), "4", 1, FL_MAX_SLOTS},
    {"mode", "WHAT", "the schedule of copies and kernels: auto, serial, frames, bands or mapped",
     fl_flag_set_choice, AT(schedule), "auto", .choices = fl_schedule_names},
    {"codec", "WHERE", "who decodes and encodes compressed pixels: auto, host or device",
     fl_flag_set_choice, AT(coding), "auto", .choices = coding_names},
    {"spin", NULL, "poll instead of sleeping; each thread of the frame path needs a core",
     fl_flag_set_switch, AT(spin)},
    {"cpus", "LIST", "run on these CPUs only, such as 2,4-7", set_cpus, AT(cpus)},
    {"realtime", "PRIORITY", "run the frame path under SCHED_FIFO; 0 is off", fl_flag_set_int,
     AT(realtime), "0", 0, 99},
    {"deadline-ms", "MS", "count the frames that take longer; 0 is off", fl_flag_set_double,
     AT(deadline_ms), "0", 0, 3600000, .traits = FL_FLAG_RELOADS},
    {"stuck-ms", "MS", "call the pipeline stuck when no frame leaves for so long",
     fl_flag_set_double, AT(stuck_ms), "10000", 100, 3600000, .traits = FL_FLAG_RELOADS},

    {.help = "Other"},
    {"instance", "NAME", "one of several daemons: it has its own runtime and state directories",
     set_instance, AT(instance), .traits = FL_FLAG_NOT_IN_FILE},
    {"config", "FILE", "read these keys from an INI file; flags win", copy_text, AT(file),
     .traits = FL_FLAG_NOT_IN_FILE | FL_FLAG_IS_PATH},
    {"config-version", "N", "of the file's format", set_file_version, AT(file_version), "1", 1, 1,
     .traits = FL_FLAG_ONLY_IN_FILE},
    {"check", NULL, "validate everything, and exit without binding", fl_flag_set_switch, AT(check)},
    {"describe", NULL, "print the tables of commands, figures and stages as JSON",
     fl_flag_set_switch, AT(describe), .traits = FL_FLAG_NOT_IN_FILE},
    {"version", NULL, "show the version", fl_flag_set_switch, AT(version),
     .traits = FL_FLAG_NOT_IN_FILE},
    {"help", NULL, "show this help", fl_flag_set_switch, AT(help), .traits = FL_FLAG_NOT_IN_FILE},
    {0},
};
_Static_assert(FL_COUNT(fl_config_keys) <= FL_MAX_KEYS + 1, "there are too many keys");

int fl_config_key_set(const struct fl_flag *key, struct fl_config *config, const char *text,
                      struct fl_error *error)
{
    const int rc = key->set(key, (char *)config + key->offset, text, error);
    return rc < 0 ? rc : add_word(key, &config->texts[key - fl_config_keys], text, error);
}

/* Returns 0 unless the key's field is a single number. */
static size_t scalar_bytes(const struct fl_flag *key)
{
    if (key->set == fl_flag_set_int || key->set == fl_flag_set_choice || key->set == set_dtype)
        return sizeof(int);
    if (key->set == fl_flag_set_switch)
        return sizeof(bool);
    if (key->set == fl_flag_set_double)
        return sizeof(double);
    return key->set == fl_flag_set_bytes ? sizeof(int64_t) : 0;
}

bool fl_config_key_agrees(const struct fl_flag *key, const struct fl_config *a,
                          const struct fl_config *b)
{
    if (scalar_bytes(key))
        return memcmp((const char *)a + key->offset, (const char *)b + key->offset,
                      scalar_bytes(key)) == 0;

    const struct fl_words *ours = &a->texts[key - fl_config_keys],
                          *theirs = &b->texts[key - fl_config_keys];
    bool same = ours->count == theirs->count;
    for (size_t i = 0; same && i < ours->count; i++)
        same = strcmp(ours->each[i], theirs->each[i]) == 0;
    return same;
}
