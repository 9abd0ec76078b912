#include "daemon/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/config/check.h"
#include "daemon/config/key.h"
#include "proto/dialects/dialect.h"
#include "proto/files/text.h"

/** reference: flags introduction
 *
 * ```sh
 * fluorod --dark dark.tif --flat flat.tif --output tcp://127.0.0.1:5556,push
 * ```
 *
 * This takes [frames](protocol.md) on port 5555, runs them through the [chain](stages.md), and
 * sends the results from port 5556. The daemon logs to standard error.
 *
 * Write a flag as `--slots 2` or `--slots=2`, and always in full. A value that begins with `--`
 * needs the second form. A switch such as `--spin` can be turned off with `--spin=false`. BYTES may
 * end in `K`, `M` or `G`, for powers of 1024. There can be 16 inputs, which make one stream, and 16
 * outputs. [Endpoints](protocol.md#endpoints) and the [names of files](files.md) have their own
 * options.
 *
 * | Exit status | Meaning |
 * |---|---|
 * | 0 | SIGTERM or SIGINT came, and all frames left within the 5 seconds that they get. |
 * | 1 | A failure: a bad file, an address in use, a fault of the GPU, or frames that were lost on stopping, which the log counts. |
 * | 2 | Wrong usage: a bad flag, key or chain. |
 */

/** reference: flags The configuration file
 *
 * ```ini
 * input = tcp://127.0.0.1:5555
 * input = tcp://127.0.0.1:5557     # a flag that may be repeated may be repeated here
 * chain = offset | gain | defect | median size=3
 * dark = dark.tif
 * spin = true
 * ```
 *
 * `--config FILE` reads such a file. Every flag is a key of the same name, except `--config`,
 * `--instance`, `--describe`, `--version` and `--help`. A flag on the command line replaces all
 * lines of its key. An unknown key, or a second line for a key that takes one value, stops the
 * start with an error that names the line.
 *
 * The file is UTF-8, or UTF-16 with a byte-order mark. A comment begins with `#` or `;`, at the
 * start of a line or after a space, so put quotes around a value that contains one. Headings such
 * as `[frames]` are ignored. The paths of references, keys and directories are relative to the
 * file.
 *
 * `config-version = 1` states the file's format, and a file without it is read as version 1. A
 * version that this fluorod does not know stops the start.
 *
 * SIGHUP and [`fluorod-ctl reload`](commands.md#reload) read the file again. References that are
 * named here or in flags are never mixed with a saved calibration that was made without them.
 */

/** reference: flags More about some flags
 *
 * | Flag | Details |
 * |---|---|
 * | `--http` | Port 0 takes any free port. |
 * | `--overload` | With `block`, the sender is held back until a slot is free. With `drop`, the new frame is discarded and counted. |
 * | `--flat` | The flat is taken as it was acquired, so its dark must not have been subtracted. |
 * | `--gain` | A `uint16` map has 14 fraction bits, and 0 marks a defect. |
 * | `--defects`, `--mask` | In an image, the pixels that are not 0 count. Masked pixels are never interpolated. |
 * | `--invalid` | It takes up to four numbers, and `ones`. In `float32`, `ones` stands for -1. |
 * | `--state-dir` | The default is `$XDG_STATE_HOME/fluorod`, or else `~/.local/state/fluorod`. |
 * | `--record-dir` | The directory is made if it does not exist. |
 * | `--check` | It reads the settings, keys and references, applies the [rules of access](access.md), looks at the paths of the sockets, and opens the device. It binds and locks nothing, so it can run beside the daemon. |
 */

/** reference: flags The GPU
 *
 * `--backend auto` takes the CPU, and logs why, in three cases: the host has no NVIDIA GPU,
 * `CUDA_VISIBLE_DEVICES` is empty or `-1`, or the build has no CUDA.
 *
 * A GPU that is present but cannot be used stops the start with status 1. That happens if its
 * driver is missing, too old or out of reach, or if the build has no code for it. For a missing or
 * old driver, the error names the version that is needed. `--backend cpu` runs in any case.
 */

enum {
    MAX_FILE_BYTES = 4 << 20
};

/* Flags, then the file, then the defaults: each sets only the keys that are still open. */
struct reading {
    struct fl_config *config;
    bool closed[FL_MAX_KEYS], given[FL_MAX_KEYS];
};

/* In any case, and with '_' for '-'. */
static const struct fl_flag *find_key(const char *name)
{
    FL_EACH_FLAG (key, fl_config_keys) {
        size_t same = 0;
        while (name[same] &&
               key->name[same] == (name[same] == '_' ? '-' : tolower((unsigned char)name[same])))
            same++;
        if (!name[same] && !key->name[same])
            return key;
    }
    return NULL;
}

static int apply(void *context, const struct fl_flag *key, const char *text, struct fl_error *error)
{
    struct reading *reading = context;
    if (!key)
        return fl_fail(error, -EINVAL, "unexpected argument '%s'; see --help", text);
    if (reading->closed[key - fl_config_keys])
        return 0;
    reading->given[key - fl_config_keys] = true;
    return fl_config_key_set(key, reading->config, text, error);
}

/* Cuts off a comment, and quotes around the whole value. */
static char *bare_value(char *value)
{
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    for (char *at = closing ? closing + 1 : value; *at; at++) {
        if ((*at == '#' || *at == ';') && (at == value || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            break;
        }
    }
    value = fl_text_trim(value);
    if (!closing || closing[1])
        return value;
    *closing = '\0';
    return value + 1;
}

/* Returns where in the value a path begins that is relative to the file, or NULL. */
static const char *find_relative_path(const struct fl_flag *key, const char *value)
{
    static const char option[] = "allow-keys=";
    if (key->traits & FL_FLAG_IS_PATH) {
        /* As in NAME=FILE. */
        const char *equals = strchr(key->value, '=') ? strchr(value, '=') : NULL;
        const char *path = equals ? equals + 1 : value;
        return *path && *path != '/' ? path : NULL;
    }
    const char *options = key->traits & FL_FLAG_IS_ENDPOINT ? strchr(value, ',') : NULL;
    const char *keys = options ? strstr(options, option) : NULL;
    return keys && !strchr("/~,", keys[strlen(option)]) ? keys + strlen(option) : NULL;
}

static int apply_line(struct reading *reading, const char *name, const char *value,
                      struct fl_error *error)
{
    const struct fl_flag *key = find_key(name);
    if (!key || key->traits & FL_FLAG_NOT_IN_FILE)
        return fl_fail(error, -EINVAL, "unknown key '%s'; --help lists them", name);
    if (reading->given[key - fl_config_keys] && !(key->traits & FL_FLAG_REPEATS))
        return fl_fail(error, -EINVAL, "%s is given twice", key->name);

    const char *file = reading->config->file, *slash = strrchr(file, '/');
    const char *path = slash ? find_relative_path(key, value) : NULL;
    char *joined = NULL;
    if (path && asprintf(&joined, "%.*s%.*s/%s", (int)(path - value), value, (int)(slash - file),
                         file, path) < 0)
        return fl_fail(error, -ENOMEM, "no memory");
    const int rc = apply(reading, key, path ? joined : value, error);
    free(joined);
    return rc < 0 ? fl_fail_in(error, rc, key->name) : 0;
}

static int read_line(struct reading *reading, char *line, struct fl_error *error)
{
    const bool is_heading = *line == '[' && strchr(line, ']');
    if (!*line || *line == '#' || *line == ';' || is_heading)
        return 0;
    const char *name = fl_text_trim(strsep(&line, "=:"));
    if (!line)
        return fl_fail(error, -EINVAL, "expected KEY = VALUE");
    return apply_line(reading, name + strspn(name, "-"), bare_value(fl_text_trim(line)), error);
}

/* Unlike a reference, it may be empty, or a pipe. */
static int read_text(char **text, const char *path, struct fl_error *error)
{
    FILE *stream = fopen(path, "re");
    char *bytes = stream ? malloc(MAX_FILE_BYTES + 1) : NULL;
    const size_t count = bytes ? fread(bytes, 1, MAX_FILE_BYTES + 1, stream) : 0;

    int rc;
    if (!bytes || ferror(stream))
        rc = fl_fail(error, -EIO, "cannot read %s: %s", path, strerror(errno));
    else if (count > MAX_FILE_BYTES)
        rc = fl_fail(error, -EINVAL, "%s has over %d MiB", path, MAX_FILE_BYTES >> 20);
    else if ((rc = fl_text_decode(text, bytes, count, NULL, error)) < 0)
        rc = fl_fail_in(error, -EINVAL, path);
    free(bytes);
    if (stream)
        fclose(stream);
    return rc;
}

static int read_file(struct reading *reading, const char *path, struct fl_error *error)
{
    char *text;
    FL_TRY(read_text(&text, path, error));
    int rc = 0, number = 0;
    for (char *rest = text; rc == 0 && rest; number++)
        rc = read_line(reading, fl_text_trim(strsep(&rest, "\n")), error);
    free(text);
    return rc < 0 ? fl_fail(error, rc, "%s:%d: %s", path, number, error->text) : 0;
}

static void close_given(struct reading *reading)
{
    /* A flat and a gain are two ways to say one thing, so either overrides both. */
    bool *flat = &reading->given[find_key("flat") - fl_config_keys];
    bool *gain = &reading->given[find_key("gain") - fl_config_keys];
    *flat = *gain = *flat || *gain;
    for (int i = 0; i < FL_MAX_KEYS; i++) {
        reading->closed[i] |= reading->given[i];
        reading->given[i] = false;
    }
}

int fl_config_read(struct fl_config *config, int argc, char **argv, struct fl_error *error)
{
    *config = (struct fl_config){.argc = argc, .argv = argv};
    struct reading reading = {config};

    FL_TRY(fl_flags_parse((const struct fl_flag *[]){fl_config_keys, NULL}, argc, argv, apply,
                          &reading, error));
    if (config->help || config->version || config->describe)
        return 0;
    close_given(&reading);
    if (config->file)
        FL_TRY(read_file(&reading, config->file, error));
    close_given(&reading);
    FL_EACH_FLAG (key, fl_config_keys)
        if (key->initial)
            FL_TRY(apply(&reading, key, key->initial, error));
    return fl_config_check(config, error);
}

int fl_config_can_follow(const struct fl_config *running, const struct fl_config *next,
                         struct fl_error *error)
{
    char words[sizeof error->text];
    struct fl_text list = fl_text_over(words, sizeof words);
    FL_EACH_FLAG (key, fl_config_keys)
        if (!(key->traits & FL_FLAG_RELOADS) && !fl_config_key_agrees(key, running, next))
            fl_text_add(&list, "%s%s", list.length ? ", " : "", key->name);
    return list.length ? fl_fail(error, -EINVAL, "it takes a restart to change %s", words) : 0;
}

static void free_words(struct fl_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->each[i]);
    free(words->each);
}

void fl_config_free(struct fl_config *config)
{
    for (int kind = 0; kind < FL_REFERENCE_KINDS; kind++)
        free_words(&config->references[kind]);
    free_words(&config->http_names);
    free(config->key);
    free(config->ring);
    free(config->state_dir);
    free(config->record_dir);
    free(config->chain);
    free(config->isa);
    free(config->instance);
    free(config->file);
    for (int i = 0; i < FL_MAX_KEYS; i++)
        free_words(&config->texts[i]);
}

/* `help` is Markdown, for the reference. */
static void print_row(FILE *stream, const char *term, const char *help)
{
    fprintf(stream, "  %-25s  ", term);
    for (; *help; help++)
        if (*help != '`')
            fputc(*help, stream);
    fputc('\n', stream);
}

void fl_config_print_help(FILE *stream)
{
    fputs("Usage: fluorod [FLAG]...\n"
          "Cleans and filters X-ray detector frames. Not a medical device.\n",
          stream);
    fl_flags_print(fl_config_keys, stream);

    fputs("\nOptions of an endpoint:\n", stream);
    for (const struct fl_endpoint_option *option = fl_endpoint_options; option->name; option++) {
        char term[40];
        snprintf(term, sizeof term, "%s%s%s", option->name, option->value ? "=" : "",
                 option->value ? option->value : "");
        print_row(stream, term, option->help);
    }
    fputs("\nValues of format:\n", stream);
    for (const struct fl_dialect *const *each = fl_dialects; *each; each++)
        print_row(stream, (*each)->name, (*each)->summary);
}
