/* The daemon's settings, from flags and from a file of the same keys. */
#ifndef FL_DAEMON_CONFIG_CONFIG_H
#define FL_DAEMON_CONFIG_CONFIG_H

#include <sched.h>
#include <stdio.h>

#include "daemon/config/http_address.h"
#include "kernels/compiler/program.h"
#include "proto/wire/endpoint.h"

/* What a plan is made for before any frame has come. */
#define FL_USUAL_DTYPE FL_UINT16

enum {
    FL_MAX_ENDPOINTS = 16, /* of each direction */
    FL_MAX_SOCKETS = 2 * FL_MAX_ENDPOINTS + 2,
    FL_MAX_REORDER = 256,
    FL_MAX_KEYS = 96,
};

enum fl_backend {
    FL_BACKEND_AUTO,
    FL_BACKEND_CUDA,
    FL_BACKEND_CPU
};

enum fl_coding {
    FL_CODING_AUTO,
    FL_CODING_HOST,
    FL_CODING_DEVICE,
};

enum fl_overload {
    FL_OVERLOAD_BLOCK,
    FL_OVERLOAD_DROP
};

extern const char *const fl_overload_names[];

struct fl_endpoints {
    int count;
    struct fl_endpoint each[FL_MAX_ENDPOINTS];
};

struct fl_words {
    size_t count;
    char **each;
};

struct fl_config {
    struct fl_endpoints inputs, outputs;
    struct fl_endpoint regulation, control; /* without an address if not given */
    char *ring, *state_dir, *key;           /* NULL if not given */
    struct fl_http_address http;            /* without a host if not given */
    struct fl_words http_names;
    bool http_control, insecure;
    int reorder, reorder_ms, tile_ms;
    int overload;
    int64_t max_frame_bytes, queue_bytes;

    char *chain;
    struct fl_words references[FL_REFERENCE_KINDS];
    int output_type, pedestal;
    double saturation;
    struct fl_markers invalid;
    int64_t set_memory;

    char *record_dir; /* NULL if not given */
    int64_t record_backlog, record_last;
    int record_last_keeps;

    int backend, device, threads;
    char *isa;
    int slots, schedule, coding;
    bool spin, interpret;
    cpu_set_t cpus; /* empty for any */
    int realtime;
    double deadline_ms, stuck_ms;

    char *instance; /* NULL if not given */
    char *file;
    int file_version;
    bool check, help, version, describe;

    /* For a reload. */
    int argc;
    char **argv;
    struct fl_words texts[FL_MAX_KEYS]; /* that each key was set to */
};

/* Returns 0; -EINVAL for wrong usage; or another errno. `config` is to be freed in any case. */
int fl_config_read(struct fl_config *config, int argc, char **argv, struct fl_error *error);
void fl_config_free(struct fl_config *config);
void fl_config_print_help(FILE *stream);

/* Returns 0, or -EINVAL and the keys in which `next` differs and that take a restart. */
int fl_config_can_follow(const struct fl_config *running, const struct fl_config *next,
                         struct fl_error *error);

/* Lists those that have an address, control first, and returns their number. */
int fl_config_endpoints(const struct fl_config *config,
                        const struct fl_endpoint *endpoints[FL_MAX_SOCKETS]);

/* Fills in all of a recipe but its chain and calibration, and tells which picture each output
 * carries. Returns 0 or -EINVAL. */
int fl_config_recipe(const struct fl_config *config, struct fl_recipe *recipe,
                     int pictures[FL_MAX_ENDPOINTS], struct fl_error *error);

#endif
