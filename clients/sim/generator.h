/* An X-ray generator that obeys the daemon's requests, after a delay and within limits. */
#ifndef FL_CLIENTS_SIM_GENERATOR_H
#define FL_CLIENTS_SIM_GENERATOR_H

#include <fluorod.h>

enum {
    FL_MAX_GENERATOR_DELAY = 64
};

struct fl_generator_spec {
    const char *endpoint; /* the daemon's --regulation; NULL for a dose that stays */
    int64_t delay;        /* a request on frame n first shows in frame n + delay */
    double min_dose, max_dose;
    double wait_s; /* for a request that is due; then the dose is held */
};

struct fl_generator {
    const struct fl_generator_spec *spec;
    struct fluorod_regulation *regulation;
    const char *series; /* requests on other series are not for it */
    /* By the frame's number, modulo their count. */
    struct fl_pending_request {
        int64_t frame;
        double factor; /* 0 if none has come */
    } pending[FL_MAX_GENERATOR_DELAY];
    int64_t unanswered;
};

/* Has to be closed after a failure too, which fluorod_last_error() words. */
int fl_generator_open(struct fl_generator *generator, const struct fl_generator_spec *spec,
                      const char *series);
void fl_generator_close(struct fl_generator *generator);

/* Takes `dose` from that of the frame before to that of `frame`. Fails like the above. */
int fl_generator_regulate(struct fl_generator *generator, int64_t frame, double *dose);

#endif
