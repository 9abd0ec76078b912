#include "daemon/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "daemon/config/access.h"
#include "daemon/config/key.h"
#include "proto/files/text.h"
#include "proto/wire/address.h"

enum {
    MAX_FILE_BYTES = 4 << 20
};

/* Flags, then the file, then the defaults: each sets only the keys that are still open. */
struct source {
    struct fl_config *config;
    uint64_t closed, given; /* a bit for each key */
    struct fl_error *error;
};

static uint64_t bit(const struct fl_key *key)
{
    return UINT64_C(1) << (key - fl_keys);
}

static const struct fl_key *find_key(const char *name, size_t length, unsigned without_trait)
{
    for (const struct fl_key *key = fl_keys; key->name; key++) {
        size_t same = 0;
        while (same < length &&
               key->name[same] == (name[same] == '_' ? '-' : tolower((unsigned char)name[same])))
            same++;
        if (same == length && !key->name[same] && !(key->traits & without_trait))
            return key;
    }
    return NULL;
}

static int apply(struct source *source, const struct fl_key *key, const char *text)
{
    if (source->closed & bit(key))
        return 0;
    source->given |= bit(key);
    return fl_key_set(key, source->config, text, source->error);
}

static int read_flags(struct source *source, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *flag = strcmp(argv[i], "-h") == 0 ? "--help" : argv[i];
        const size_t length = strcspn(flag, "=");
        const struct fl_key *key =
            strncmp(flag, "--", 2) == 0 ? find_key(flag + 2, length - 2, FL_KEY_FILE_ONLY) : NULL;
        if (!key)
            return fl_fail(source->error, -EINVAL, "unknown flag '%s'; --help lists them", flag);

        const char *text = flag[length] ? flag + length + 1 : key->argument ? argv[++i] : "true";
        if (!text)
            return fl_fail(source->error, -EINVAL, "%s needs a value: %s", flag, key->help);
        const int rc = apply(source, key, text);
        if (rc < 0)
            return fl_fail(source->error, rc, "--%s: %s", key->name, source->error->text);
    }
    return 0;
}

struct file {
    struct source *source;
    char *rest; /* of the text */
    int line, failed_line, rc;
};

static void fail_at_line(struct file *file, int rc)
{
    file->rc = rc;
    file->failed_line = file->line;
}

/* Takes the indentation off, which inih would read as going on from the line before. */
static char *next_line(char *line, int size, void *context)
{
    struct file *file = context;
    if (file->rc < 0 || !file->rest)
        return NULL;
    file->line++;

    if (snprintf(line, (size_t)size, "%s", fl_text_trim(strsep(&file->rest, "\n"))) < size)
        return line;
    fail_at_line(file,
                 fl_fail(file->source->error, -EINVAL, "a line has at most %d bytes", size - 1));
    return NULL;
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

/* An endpoint's allow-keys is relative to the file as well. */
static const char *anchor_keys(char *path, size_t size, const char *endpoint, const char *file)
{
    static const char option[] = "allow-keys=";
    const char *options = strchr(endpoint, ','), *slash = strrchr(file, '/');
    const char *keys = options ? strstr(options, option) : NULL;
    if (!keys || !slash || strchr("/~,", *(keys += strlen(option))))
        return endpoint;
    snprintf(path, size, "%.*s%.*s/%s", (int)(keys - endpoint), endpoint, (int)(slash - file), file,
             keys);
    return path;
}

static int apply_line(struct source *source, const char *name, char *value)
{
    name += strspn(name, "-");
    const struct fl_key *key = find_key(name, strlen(name), FL_KEY_FLAG_ONLY);
    if (!key)
        return fl_fail(source->error, -EINVAL, "unknown key '%s'; --help lists them", name);
    if (source->given & bit(key) && !(key->traits & FL_KEY_REPEATS))
        return fl_fail(source->error, -EINVAL, "%s is given twice", key->name);

    char path[2 * PATH_MAX];
    const char *file = source->config->file, *slash = strrchr(file, '/');
    value = bare_value(value);
    if (key->traits & FL_KEY_IS_PATH && slash && *value && *value != '/') {
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - file), file, value);
        value = path;
    }
    const int rc = apply(
        source, key,
        key->traits & FL_KEY_IS_ENDPOINT ? anchor_keys(path, sizeof path, value, file) : value);
    return rc < 0 ? fl_fail_in(source->error, rc, key->name) : 0;
}

static int take_line(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct file *file = context;
    char *copy = strdup(value);
    const int rc = copy ? apply_line(file->source, name, copy)
                        : fl_fail(file->source->error, -ENOMEM, "no memory");
    free(copy);
    if (rc < 0)
        fail_at_line(file, rc);
    return rc == 0;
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

static int read_file(struct source *source, const char *path)
{
#ifdef FL_INIH_IS_ADJUSTABLE
    ini_max_line = FL_MAX_CHAIN_BYTES + 100;
    ini_allow_inline_comments = false; /* bare_value() knows about quotes */
#endif
    char *text;
    FL_TRY(read_text(&text, path, source->error));
    struct file file = {source, text};
    const int bad_line = ini_parse_stream(next_line, &file, take_line, &file);
    free(text);

    if (bad_line && bad_line != file.failed_line)
        return fl_fail(source->error, -EINVAL, "%s:%d: expected KEY = VALUE", path, bad_line);
    if (file.rc < 0)
        return fl_fail(source->error, file.rc, "%s:%d: %s", path, file.failed_line,
                       source->error->text);
    return 0;
}

/* For --check: what binding would find, but for who may write there and who else is listening. */
static int check_socket_path(const struct fl_config *config, const char *path,
                             struct fl_error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0)
        return S_ISSOCK(status.st_mode)
                   ? 0
                   : fl_fail(error, -EEXIST, "%s exists and is not a socket", path);
    const int absence = errno;

    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *directory = dirname(copy);
    struct fl_runtime_dir made_at_start[FL_MAX_RUNTIME_DIRS];
    for (int i = fl_runtime_dirs(made_at_start, config->instance); i-- > 0;)
        if (strcmp(made_at_start[i].path, directory) == 0)
            return 0;
    if (absence == ENOTDIR || stat(directory, &status) < 0)
        return fl_fail(error, -EIO, "cannot make a socket at %s: %s", path, strerror(absence));
    return 0;
}

static int check_bound_address(const struct fl_config *config, const char *address,
                               struct fl_error *error)
{
    const bool is_file = strncmp(address, "ipc://", 6) == 0 && address[6] != '@';
    return is_file ? check_socket_path(config, address + 6, error) : 0;
}

int fl_config_endpoints(const struct fl_config *config,
                        const struct fl_endpoint *endpoints[FL_MAX_SOCKETS])
{
    int count = 0;
    if (*config->control.address)
        endpoints[count++] = &config->control;
    for (int i = 0; i < config->inputs.count; i++)
        endpoints[count++] = &config->inputs.each[i];
    for (int i = 0; i < config->outputs.count; i++)
        endpoints[count++] = &config->outputs.each[i];
    if (*config->regulation.address)
        endpoints[count++] = &config->regulation;
    return count;
}

static int check_addresses(const struct fl_config *config, struct fl_error *error)
{
    const struct fl_endpoint *endpoints[FL_MAX_SOCKETS];
    const int count = fl_config_endpoints(config, endpoints);
    for (int i = 0; i < count; i++) {
        const char *address = endpoints[i]->address;
        bool taken = false;
        for (int j = 0; j < i; j++)
            taken |= !endpoints[j]->connect && strcmp(endpoints[j]->address, address) == 0;
        if (taken && !endpoints[i]->connect)
            return fl_fail(error, -EINVAL, "%s is bound twice", address);
    }
    if (!config->check)
        return 0;

    int rc = config->ring ? check_socket_path(config, config->ring, error) : 0;
    for (int i = 0; rc == 0 && i < count; i++)
        if (!endpoints[i]->connect)
            rc = check_bound_address(config, endpoints[i]->address, error);
    return rc;
}

static enum fl_dtype type_for(const struct fl_endpoint *output, const struct fl_config *config)
{
    if (output->has_dtype)
        return output->dtype;
    /* areaDetector's driver refuses floats. */
    return config->output_type == FL_DTYPE_AUTO && output->format == FL_FORMAT_ARRAY
               ? FL_DTYPE_AUTO_INTEGER
               : config->output_type;
}

int fl_config_recipe(const struct fl_config *config, struct fl_recipe *recipe,
                     int pictures[FL_MAX_ENDPOINTS], struct fl_error *error)
{
    *recipe = (struct fl_recipe){
        .output_type = config->output_type,
        .pedestal = config->pedestal,
        .saturation = config->saturation,
        .invalid = config->invalid,
    };
    const struct fl_endpoint *outputs = config->outputs.each;
    for (int i = 0; i < config->outputs.count; i++) {
        pictures[i] =
            fl_recipe_add_outlet(recipe, outputs[i].tap, type_for(&outputs[i], config), error);
        if (pictures[i] < 0)
            return pictures[i];
        for (int j = 0; outputs[i].group[0] && j < i; j++)
            if (strcmp(outputs[j].group, outputs[i].group) == 0 &&
                (pictures[j] != pictures[i] || outputs[j].lossless != outputs[i].lossless))
                return fl_fail(error, -EINVAL,
                               "the outputs of the group %s differ in tap or dtype, or mix pub and "
                               "push, expected one stream",
                               outputs[i].group);
    }
    return 0;
}

static int check_recipe(const struct fl_config *config, struct fl_error *error)
{
    struct fl_recipe recipe;
    int pictures[FL_MAX_ENDPOINTS];
    int rc = fl_config_recipe(config, &recipe, pictures, error);
    if (rc < 0)
        return rc;
    rc = fl_chain_parse(&recipe.chain, config->chain, error);
    if (rc < 0)
        return rc;
    rc = fl_recipe_check(&recipe, error);
    fl_chain_free(&recipe.chain);
    return rc;
}

static int check_together(const struct fl_config *config, struct fl_error *error)
{
    if (config->references[FL_FLAT].count && config->references[FL_GAIN].count)
        return fl_fail(error, -EINVAL, "--flat and --gain are both given, expected only one");

    for (int i = 0; config->reorder && i < config->inputs.count; i++)
        if (config->inputs.each[i].share)
            return fl_fail(error, -EINVAL,
                           "--reorder waits for every number, but the input %s brings only a "
                           "share; the receiver puts the shares in order",
                           config->inputs.each[i].text);

    if (config->record_last && !config->record_dir)
        return fl_fail(error, -EINVAL, "--record-last is given without --record-dir");

    if ((config->http_control || config->http_names.count) && !config->http.host[0])
        return fl_fail(error, -EINVAL, "--http-control and --http-name need --http HOST:PORT");

    FL_TRY(fl_access_check(config, error));
    const int rc = check_recipe(config, error);
    return rc < 0 ? rc : check_addresses(config, error);
}

static void close_given(struct source *source)
{
    /* A flat and a gain are two ways to say one thing, so either overrides both. */
    const uint64_t response = bit(find_key("flat", 4, 0)) | bit(find_key("gain", 4, 0));
    source->closed |= source->given | (source->given & response ? response : 0);
    source->given = 0;
}

int fl_config_read(struct fl_config *config, int argc, char **argv, struct fl_error *error)
{
    *config = (struct fl_config){.argc = argc, .argv = argv};
    struct source source = {config, .error = error};

    int rc = read_flags(&source, argc, argv);
    if (rc < 0 || config->help || config->version)
        return rc;
    close_given(&source);
    if (config->file)
        rc = read_file(&source, config->file);
    close_given(&source);
    for (const struct fl_key *key = fl_keys; rc == 0 && key->name; key++)
        if (key->initial)
            rc = apply(&source, key, key->initial);
    return rc < 0 ? rc : check_together(config, error);
}

int fl_config_can_follow(const struct fl_config *running, const struct fl_config *next,
                         struct fl_error *error)
{
    char words[sizeof error->text];
    struct fl_text list = fl_text_over(words, sizeof words);
    for (const struct fl_key *key = fl_keys; key->name; key++)
        if (!(key->traits & FL_KEY_RELOADS) && !fl_key_agrees(key, running, next))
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

void fl_config_print_help(FILE *stream)
{
    fputs("Usage: fluorod [FLAG]...\n"
          "Cleans and filters X-ray detector frames. Not a medical device.\n\n",
          stream);
    for (const struct fl_key *key = fl_keys; key->name; key++) {
        if (key->traits & FL_KEY_FILE_ONLY)
            continue;
        char flag[40];
        snprintf(flag, sizeof flag, "--%s %s", key->name, key->argument ? key->argument : "");
        fprintf(stream, "  %-24s %s", flag, key->help);
        if (key->initial)
            fprintf(stream, " [%s]", key->initial);
        fputc('\n', stream);
    }
}
