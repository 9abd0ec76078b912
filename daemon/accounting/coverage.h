/* Notices that a stage with state across frames sees only some of them, as it does on each of
 * several daemons that share a detector. */
#ifndef FL_DAEMON_ACCOUNTING_COVERAGE_H
#define FL_DAEMON_ACCOUNTING_COVERAGE_H

#include "base/thread.h"
#include "kernels/compiler/program.h"

enum {
    FL_COVERAGE_GAPS = 8, /* the latest so many are judged, and fewer are taken for accidents */
};

struct fl_coverage {
    /* The pump's. */
    int64_t seen;
    struct {
        int64_t seen_before;
        uint32_t length;
    } gaps[FL_COVERAGE_GAPS];
    uint64_t gap_count;

    /* Written by the pump. */
    struct fl_monitor monitor;
    char stage[sizeof((struct fl_link){0}.name)]; /* empty if all is well */
    double share;
};

void fl_coverage_init(struct fl_coverage *coverage);
void fl_coverage_destroy(struct fl_coverage *coverage);

/* The pump's, for each frame: `skipped` numbers lie between it and the one before. */
void fl_coverage_note(struct fl_coverage *coverage, const struct fl_program *program,
                      uint32_t skipped);

/* Returns 0, or -ERANGE with a sentence that names the stage. Any thread. */
int fl_coverage_check(struct fl_coverage *coverage, struct fl_error *why);

/* The name of the first stage that carries state from frame to frame, or "". */
const char *fl_remembering_stage(const struct fl_program *program);

#endif
