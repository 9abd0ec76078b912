/** reference: figures The bottleneck
 * `bottleneck` in the reply to `timing` says what limits the rate: as a `name`, in a `sentence`,
 * and with `advice` on what to try. It covers the last 2 s of the window, or up to now while an
 * output holds a result, and is null with too few frames. `busy` has the share of that time for
 * each part:
 *
 * | Part | Is busy while |
 * |---|---|
 * | `socket` | the busiest input copies or decodes frames. If its thread, or ZeroMQ's thread for it, takes more processor time than that, this counts instead |
 * | `link` | uploads run, or downloads if they take longer. It is null on the CPU and in the mapped schedule |
 * | `kernels` | they run, or are being launched if that takes longer |
 * | `output` | results are handed to the outputs, the ring and a recording, with the wait for their readers |
 *
 * `starved` is the share in which the daemon had no frame to submit. The first rule that holds
 * decides:
 *
 * 1. If the link, the kernels or the output is busy at least 0.8, or `starved` is at most 0.2, it
 *    is the busiest of those three.
 * 2. If the socket is busy at least 0.8, it is the `socket`.
 * 3. Otherwise it is the `sender`. The daemon cannot tell a slow sender from a slow network. At a
 *    detector's own rate this is the answer to hope for.
 *
 * Shares are of wall-clock time, so other work on the machine raises them.
 */
#include "daemon/monitor/bottleneck.h"

#include <math.h>

const char *const fl_bottleneck_names[] = {"sender", "socket", "link", "kernels", "output"};

/* Frames come unevenly, so a part holds them up well before it is never idle. */
#define SATURATED 0.8

static double percent(double share)
{
    return round(100 * share);
}

static void explain_sender(struct fl_bottleneck *bottleneck, const struct fl_evidence *evidence)
{
    double most = 0;
    for (int kind = 0; kind < FL_BOTTLENECK_KINDS; kind++)
        most = fmax(most, bottleneck->busy[kind]);
    fl_error_set(&bottleneck->sentence,
                 "The sender sets the pace, at %.*f frames/s: no part of the daemon is busy more "
                 "than %.0f %% of the time.",
                 evidence->shares.frames_per_s < 100 ? 1 : 0, evidence->shares.frames_per_s,
                 ceil(100 * most));
    bottleneck->advice = "For more, look at the sender and its network.";
}

static void explain_socket(struct fl_bottleneck *bottleneck, const struct fl_evidence *evidence)
{
    const bool unpacking = evidence->shares.receiving > evidence->reading;
    fl_error_set(&bottleneck->sentence,
                 "The socket is the bottleneck: %s %.200s keeps a thread busy %.0f %% of the time, "
                 "at %.3g GB/s.",
                 unpacking ? "copying or decoding the frames of" : "reading", evidence->input,
                 percent(bottleneck->busy[bottleneck->kind]),
                 evidence->shares.input_bytes_per_s / 1e9);
    bottleneck->advice =
        unpacking ? "Try more threads=N on that input if its frames are compressed, several inputs "
                    "with --reorder, or --ring on the same host."
                  : "Try several inputs with --reorder, or --ring on the same host.";
}

static void explain_link(struct fl_bottleneck *bottleneck, const struct fl_evidence *evidence)
{
    const double *work = evidence->shares.work;
    const bool down = work[FL_WORK_DOWNLOAD] > work[FL_WORK_UPLOAD];
    fl_error_set(&bottleneck->sentence,
                 "The link to the GPU is the bottleneck: %s run %.0f %% of the time.",
                 down ? "downloads" : "uploads", percent(bottleneck->busy[bottleneck->kind]));
    bottleneck->advice = down ? "Try a narrower --output-type, bin or crop, or fewer taps."
                              : "Try a narrower pixel type, and see that the GPU has all its PCIe "
                                "lanes and that --cpus names cores near it.";
}

static void explain_kernels(struct fl_bottleneck *bottleneck, const struct fl_evidence *evidence)
{
    const struct fl_shares *shares = &evidence->shares;
    const bool launches = evidence->on_gpu && shares->launching > shares->work[FL_WORK_COMPUTE];
    fl_error_set(&bottleneck->sentence, "The kernels are the bottleneck: %s %.0f %% of the time.",
                 launches ? "launching them takes" : "they run",
                 percent(bottleneck->busy[bottleneck->kind]));
    if (!evidence->on_gpu)
        bottleneck->advice = "Try a GPU, more --threads, or a lighter chain; `fluorod-ctl timing "
                             "--passes on` finds its slowest stages.";
    else if (launches)
        bottleneck->advice = "Try fewer and larger frames, or a chain with fewer passes.";
    else if (shares->schedule == FL_SCHEDULE_MAPPED)
        bottleneck->advice =
            "Try --mode frames, since in the mapped schedule they wait for the link.";
    else
        bottleneck->advice = "Try a lighter chain, or bin or crop early in it; `fluorod-ctl timing "
                             "--passes on` finds its slowest stages.";
}

static void explain_output(struct fl_bottleneck *bottleneck, const struct fl_evidence *evidence)
{
    const double busy = percent(bottleneck->busy[bottleneck->kind]);
    if (!evidence->output) {
        fl_error_set(&bottleneck->sentence,
                     "An output is the bottleneck: handing out results takes %.0f %% of the time.",
                     busy);
        bottleneck->advice =
            "Try a faster reader of the ring, a faster disk for a recording, or more "
            "threads=N on an output that compresses.";
        return;
    }
    fl_error_set(&bottleneck->sentence,
                 "An output is the bottleneck: results wait %.0f %% of the time, for %.200s, %s.",
                 busy, evidence->output,
                 evidence->no_reader ? "which has no reader" : "whose reader is slow");
    bottleneck->advice = evidence->no_reader
                             ? "Try starting its reader, or pub if results may be lost without one."
                             : "Try a faster reader, several that share a group=, or pub if it may "
                               "skip results.";
}

static enum fl_bottleneck_kind busiest_after_the_intake(const double *busy)
{
    enum fl_bottleneck_kind busiest = FL_BOTTLENECK_KERNELS;
    for (enum fl_bottleneck_kind kind = FL_BOTTLENECK_LINK; kind < FL_BOTTLENECK_KINDS; kind++)
        if (busy[kind] > busy[busiest])
            busiest = kind;
    return busiest;
}

struct fl_bottleneck fl_bottleneck_find(const struct fl_evidence *evidence)
{
    static void (*const explain[])(struct fl_bottleneck *, const struct fl_evidence *) = {
        explain_sender, explain_socket, explain_link, explain_kernels, explain_output};
    const struct fl_shares *shares = &evidence->shares;
    const double *work = shares->work;

    /* The CPU does a frame's work while it is being launched. */
    struct fl_bottleneck bottleneck = {
        .busy[FL_BOTTLENECK_SENDER] = NAN,
        .busy[FL_BOTTLENECK_SOCKET] = fmax(shares->receiving, evidence->reading),
        .busy[FL_BOTTLENECK_LINK] =
            evidence->on_gpu ? fmax(work[FL_WORK_UPLOAD], work[FL_WORK_DOWNLOAD]) : NAN,
        .busy[FL_BOTTLENECK_KERNELS] = fmax(work[FL_WORK_COMPUTE], shares->launching),
        .busy[FL_BOTTLENECK_OUTPUT] = shares->sending,
    };

    /* A socket that floods a daemon which drops is busy too, but is not what loses the frames. */
    const enum fl_bottleneck_kind busiest = busiest_after_the_intake(bottleneck.busy);
    const bool saturated = bottleneck.busy[busiest] >= SATURATED;
    const bool queued = 1 - shares->starved >= SATURATED;
    if (saturated || queued)
        bottleneck.kind = busiest;
    else if (bottleneck.busy[FL_BOTTLENECK_SOCKET] >= SATURATED)
        bottleneck.kind = FL_BOTTLENECK_SOCKET;
    explain[bottleneck.kind](&bottleneck, evidence);

    if (queued && !saturated && shares->schedule == FL_SCHEDULE_SERIAL)
        bottleneck.advice =
            "Try --mode auto, since in the serial schedule the parts wait for each other.";
    else if (queued && !saturated && evidence->slots < FL_WORK_KINDS + 1)
        bottleneck.advice = "Try more --slots, since with so few the parts wait for each other.";
    return bottleneck;
}
