#include "daemon/monitor/bottleneck.h"

#include <math.h>

const char *const fl_bottleneck_names[] = {"sender", "socket", "link", "kernels", "output"};

/* Frames come unevenly, so a part holds them up well before it is never idle. */
#define SATURATED 0.8

static double percent(double share)
{
    return round(100 * share);
}

static void blame_sender(struct fl_bottleneck *verdict, const struct fl_evidence *evidence)
{
    double most = 0;
    for (int kind = 0; kind < FL_BOTTLENECK_KINDS; kind++)
        most = fmax(most, verdict->busy[kind]);
    fl_error_set(&verdict->sentence,
                 "The sender sets the pace, at %.*f frames/s: no part of the daemon is busy more "
                 "than %.0f %% of the time.",
                 evidence->shares.frames_per_s < 100 ? 1 : 0, evidence->shares.frames_per_s,
                 ceil(100 * most));
    verdict->advice = "For more, look at the sender and its network.";
}

static void blame_socket(struct fl_bottleneck *verdict, const struct fl_evidence *evidence)
{
    const bool unpacking = evidence->shares.receiving > evidence->reading;
    fl_error_set(&verdict->sentence,
                 "The socket is the bottleneck: %s %.200s keeps a thread busy %.0f %% of the time, "
                 "at %.3g GB/s.",
                 unpacking ? "copying or decoding the frames of" : "reading", evidence->input,
                 percent(verdict->busy[verdict->kind]), evidence->shares.input_bytes_per_s / 1e9);
    verdict->advice =
        unpacking ? "Try more threads=N on that input if its frames are compressed, several inputs "
                    "with --reorder, or --ring on the same host."
                  : "Try several inputs with --reorder, or --ring on the same host.";
}

static void blame_link(struct fl_bottleneck *verdict, const struct fl_evidence *evidence)
{
    const double *work = evidence->shares.work;
    const bool down = work[FL_WORK_DOWNLOAD] > work[FL_WORK_UPLOAD];
    fl_error_set(&verdict->sentence,
                 "The link to the GPU is the bottleneck: %s run %.0f %% of the time.",
                 down ? "downloads" : "uploads", percent(verdict->busy[verdict->kind]));
    verdict->advice = down ? "Try a narrower --output-type, bin or crop, or fewer taps."
                           : "Try a narrower pixel type, and see that the GPU has all its PCIe "
                             "lanes and that --cpus names cores near it.";
}

static void blame_kernels(struct fl_bottleneck *verdict, const struct fl_evidence *evidence)
{
    const struct fl_shares *shares = &evidence->shares;
    const bool launches = evidence->on_gpu && shares->launching > shares->work[FL_WORK_COMPUTE];
    fl_error_set(&verdict->sentence, "The kernels are the bottleneck: %s %.0f %% of the time.",
                 launches ? "launching them takes" : "they run",
                 percent(verdict->busy[verdict->kind]));
    if (!evidence->on_gpu)
        verdict->advice = "Try a GPU, more --threads, or a lighter chain; `fluorod-ctl timing "
                          "--passes on` finds its slowest stages.";
    else if (launches)
        verdict->advice = "Try fewer and larger frames, or a chain with fewer passes.";
    else if (shares->mode == FL_MODE_MAPPED)
        verdict->advice = "Try --mode frames, since in mapped mode they wait for the link.";
    else
        verdict->advice = "Try a lighter chain, or bin or crop early in it; `fluorod-ctl timing "
                          "--passes on` finds its slowest stages.";
}

static void blame_output(struct fl_bottleneck *verdict, const struct fl_evidence *evidence)
{
    const double busy = percent(verdict->busy[verdict->kind]);
    if (!evidence->output) {
        fl_error_set(&verdict->sentence,
                     "An output is the bottleneck: handing out results takes %.0f %% of the time.",
                     busy);
        verdict->advice = "Try a faster reader of the ring, a faster disk for a recording, or more "
                          "threads=N on an output that compresses.";
        return;
    }
    fl_error_set(&verdict->sentence,
                 "An output is the bottleneck: results wait %.0f %% of the time, for %.200s, %s.",
                 busy, evidence->output,
                 evidence->deserted ? "which has no reader" : "whose reader is slow");
    verdict->advice = evidence->deserted
                          ? "Try starting its reader, or pub if results may be lost without one."
                          : "Try a faster reader, several that share a group=, or pub if it may "
                            "skip results.";
}

static enum fl_bottleneck_kind busiest_behind_the_intake(const double *busy)
{
    enum fl_bottleneck_kind busiest = FL_BOTTLENECK_KERNELS;
    for (enum fl_bottleneck_kind kind = FL_BOTTLENECK_LINK; kind < FL_BOTTLENECK_KINDS; kind++)
        if (busy[kind] > busy[busiest])
            busiest = kind;
    return busiest;
}

struct fl_bottleneck fl_bottleneck_judge(const struct fl_evidence *evidence)
{
    static void (*const blame[])(struct fl_bottleneck *, const struct fl_evidence *) = {
        blame_sender, blame_socket, blame_link, blame_kernels, blame_output};
    const struct fl_shares *shares = &evidence->shares;
    const double *work = shares->work;

    /* The CPU does a frame's work while it is being launched. */
    struct fl_bottleneck verdict = {
        .busy[FL_BOTTLENECK_SENDER] = NAN,
        .busy[FL_BOTTLENECK_SOCKET] = fmax(shares->receiving, evidence->reading),
        .busy[FL_BOTTLENECK_LINK] =
            evidence->on_gpu ? fmax(work[FL_WORK_UPLOAD], work[FL_WORK_DOWNLOAD]) : NAN,
        .busy[FL_BOTTLENECK_KERNELS] = fmax(work[FL_WORK_COMPUTE], shares->launching),
        .busy[FL_BOTTLENECK_OUTPUT] = shares->sending,
    };

    /* A socket that floods a daemon which drops is busy too, but is not what loses the frames. */
    const enum fl_bottleneck_kind busiest = busiest_behind_the_intake(verdict.busy);
    const bool saturated = verdict.busy[busiest] >= SATURATED;
    const bool queued = 1 - shares->starved >= SATURATED;
    if (saturated || queued)
        verdict.kind = busiest;
    else if (verdict.busy[FL_BOTTLENECK_SOCKET] >= SATURATED)
        verdict.kind = FL_BOTTLENECK_SOCKET;
    blame[verdict.kind](&verdict, evidence);

    if (queued && !saturated && shares->mode == FL_MODE_SERIAL)
        verdict.advice = "Try --mode auto, since in serial mode the parts wait for each other.";
    else if (queued && !saturated && evidence->slots < FL_WORK_KINDS + 1)
        verdict.advice = "Try more --slots, since with so few the parts wait for each other.";
    return verdict;
}
