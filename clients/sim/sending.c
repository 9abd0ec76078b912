#include "clients/sim/sending.h"

#include <errno.h>
#include <fluorod.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    SLICE_MS = 100,    /* the longest wait between two looks at `stop` */
    CATCH_UP_MS = 100, /* oversleeping is made up for, but a stall is not followed by a burst */
    LAST_WAIT_MS = 2000,
};

struct sending {
    const struct fl_sending_spec *spec;
    const volatile sig_atomic_t *stop;
    struct fl_sim_modes *modes;
    struct fl_simulator *simulator; /* of the frame in hand */
    struct fluorod_sender *sender;
    struct fl_generator generator;
    char meta[128];
    size_t largest_bytes; /* of a frame, and its room in the loop */
    char *loop;
    bool on_terminal;
    int64_t sent, started_ns, due_ns, shown_ns;
};

static int64_t timeout_ns(const struct sending *run)
{
    return (int64_t)(run->spec->timeout_s * FL_NS_PER_S);
}

static bool keeps_waiting(const struct sending *run, int rc, int64_t since_ns)
{
    return rc == -ETIMEDOUT && !*run->stop && fl_now_ns() - since_ns < timeout_ns(run);
}

static void await_turn(struct sending *run)
{
    const int64_t now_ns = fl_now_ns();
    if (run->sent == 0)
        run->started_ns = run->due_ns = run->shown_ns = now_ns;
    if (run->spec->rate == 0)
        return;

    run->due_ns = FL_MAX(run->due_ns, now_ns - CATCH_UP_MS * FL_NS_PER_MS);
    const struct timespec due = fl_timespec_of(run->due_ns);
    while (!*run->stop && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
    run->due_ns += (int64_t)(FL_NS_PER_S / run->spec->rate);
}

/* Of the frame that was rendered with this number; NULL if there is nothing to say. */
static const char *meta_of(struct sending *run, int64_t rendered)
{
    const struct fl_scene_spec *scene = &run->simulator->spec.scene;
    struct fl_text text = fl_text_over(run->meta, sizeof run->meta);
    if (run->generator.regulation)
        fl_text_add(&text, ",\"dose\":%.9g", run->simulator->dose);
    if (scene->kind == FL_SCENE_TOMO) {
        const struct fl_scan_view view = fl_scan_view_of(&scene->scan, rendered);
        fl_text_add(&text, ",\"angle_deg\":%.9g,\"image_key\":%d", view.angle_deg, (int)view.key);
    }
    if (!text.length)
        return NULL;
    run->meta[0] = '{';
    fl_text_add(&text, "}");
    return run->meta;
}

static struct fluorod_header next_header(struct sending *run, int64_t rendered)
{
    const struct fl_shape shape = run->simulator->spec.shape;
    struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, shape.width, shape.height);
    header.frame = run->sent;
    header.time_ns = fl_date_ns();
    header.series = run->spec->series;
    header.meta = meta_of(run, rendered);
    return header;
}

static size_t frame_bytes(const struct fl_sim_mode *mode)
{
    return fl_shape_pixels(mode->simulator.spec.shape) * sizeof(uint16_t);
}

static int send_frame(struct sending *run)
{
    const int64_t rendered = run->loop ? run->sent % run->spec->loop : run->sent;
    struct fl_sim_mode *mode = fl_sim_modes_turn_to(run->modes, rendered);
    const size_t bytes = frame_bytes(mode);
    run->simulator = &mode->simulator;
    int rc = fluorod_sender_set_mode(run->sender, mode->name);
    if (rc == 0)
        rc = fl_generator_regulate(&run->generator, run->sent, &run->simulator->dose);
    if (rc < 0)
        return rc;

    int64_t since_ns = fl_now_ns();
    void *pixels;
    do
        rc = fluorod_sender_acquire(run->sender, bytes, &pixels, SLICE_MS);
    while (keeps_waiting(run, rc, since_ns));
    if (rc < 0)
        return rc;

    if (run->loop)
        memcpy(pixels, run->loop + rendered * run->largest_bytes, bytes);
    else
        fl_simulator_render(run->simulator, pixels, NULL);
    await_turn(run);

    if (run->spec->tells_beam)
        fluorod_sender_set_beam(run->sender, fl_simulator_is_lit(&run->simulator->spec, rendered));
    const struct fluorod_header header = next_header(run, rendered);
    since_ns = fl_now_ns();
    do
        rc = fluorod_sender_commit(run->sender, &header, pixels, SLICE_MS);
    while (keeps_waiting(run, rc, since_ns));
    run->sent += rc == 0;
    return rc;
}

static void show_progress(struct sending *run)
{
    if (!run->on_terminal || fl_now_ns() - run->shown_ns < FL_NS_PER_S / 4)
        return;
    run->shown_ns = fl_now_ns();
    fprintf(stderr, "%" PRId64 " frames\r", run->sent);
}

static int send_frames(struct sending *run)
{
    const struct fl_sending_spec *spec = run->spec;
    int rc = 0;
    while (rc == 0 && !*run->stop && (spec->frames == 0 || run->sent < spec->frames)) {
        rc = send_frame(run);
        show_progress(run);
    }
    if (run->generator.unanswered)
        fprintf(stderr,
                "fluorod-sim: %" PRId64 " request(s) did not come in time, and the dose was held\n",
                run->generator.unanswered);
    /* Being stopped while the daemon is busy is no failure, as long as it then takes the end. */
    if (rc == -ETIMEDOUT && *run->stop && run->sent > 0)
        rc = 0;
    if (rc < 0 || run->sent == 0)
        return rc;

    const double seconds = (double)(fl_now_ns() - run->started_ns) / FL_NS_PER_S;
    const int timeout_ms = (int)FL_MAX(timeout_ns(run) / FL_NS_PER_MS, LAST_WAIT_MS);
    rc = fluorod_sender_end(run->sender, NULL, timeout_ms);
    if (rc < 0)
        return rc;
    rc = fluorod_sender_close(run->sender, timeout_ms);
    run->sender = NULL;
    if (rc == 0)
        printf("sent %" PRId64 " frame(s) in %.2f s%s\n", run->sent, seconds,
               spec->control ? ", and the daemon took them all" : "");
    return rc;
}

static int render_loop(struct sending *run, struct fl_error *error)
{
    if (run->spec->loop == 0)
        return 0;
    run->largest_bytes = frame_bytes(run->modes->each);
    for (int i = 1; i < run->modes->count; i++)
        run->largest_bytes = FL_MAX(run->largest_bytes, frame_bytes(&run->modes->each[i]));
    run->loop = calloc(run->spec->loop, run->largest_bytes);
    if (!run->loop)
        return fl_fail(error, -ENOMEM, "no memory for %" PRId64 " frames", run->spec->loop);
    for (int64_t i = 0; i < run->spec->loop && !*run->stop; i++)
        fl_simulator_render(&fl_sim_modes_turn_to(run->modes, i)->simulator,
                            (uint16_t *)(run->loop + i * run->largest_bytes), NULL);
    return 0;
}

int fl_send_series(struct fl_sim_modes *modes, const struct fl_sending_spec *spec,
                   const volatile sig_atomic_t *stop, struct fl_error *error)
{
    struct sending run = {
        .spec = spec,
        .stop = stop,
        .modes = modes,
        .on_terminal = isatty(STDERR_FILENO),
    };
    int rc = render_loop(&run, error);
    if (rc < 0)
        return rc;

    rc = fluorod_sender_open(&run.sender, spec->inputs, spec->input_count, 0);
    if (rc == 0 && spec->control)
        rc = fluorod_sender_set_control(run.sender, spec->control);
    if (rc == 0)
        rc = fl_generator_open(&run.generator, &spec->generator, spec->series);
    if (rc == 0)
        rc = send_frames(&run);
    if (rc < 0)
        fl_error_set(error, "%s", fluorod_last_error());
    fluorod_sender_close(run.sender, 0);
    fl_generator_close(&run.generator);
    free(run.loop);
    return rc;
}
