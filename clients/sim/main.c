/* fluorod-sim: a simulated detector. docs/simulator.md describes it. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "clients/sim/options.h"
#include "clients/sim/saving.h"

static volatile sig_atomic_t stop;

static void on_signal(int number)
{
    stop = number;
}

/* The first signal ends the series in good order, and a second one the program. */
static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static int run(struct fl_simulator *simulator, const struct fl_sim_options *options,
               struct fl_error *error)
{
    int rc = 0;
    if (options->references_folder)
        rc = fl_save_references(simulator, options->references_folder, error);
    while (rc == 0 && options->frames_folder && simulator->frame < options->sending.frames)
        rc = stop ? fl_fail(error, -EINTR, "interrupted after %" PRId64 " frames", simulator->frame)
                  : fl_save_next_frame(simulator, options->frames_folder, error);
    if (rc == 0 && options->sending.input_count)
        rc = fl_send_series(simulator, &options->sending, &stop, error);
    return rc;
}

int main(int argc, char **argv)
{
    struct fl_sim_options options;
    fl_sim_options_read(&options, argc, argv);

    struct fl_error error;
    struct fl_simulator simulator;
    catch_signals();
    int rc = fl_simulator_create(&simulator, &options.simulator, &error);
    if (rc == 0)
        rc = run(&simulator, &options, &error);
    fl_simulator_destroy(&simulator);
    if (rc < 0)
        fprintf(stderr, "fluorod-sim: %s\n", error.text);
    return rc < 0;
}
