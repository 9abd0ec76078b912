/* From a made-up timeline to the verdict, for the parts that no test can make slow without a GPU.
 */
#include "daemon/monitor/bottleneck.h"

#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "tests/proto/unit.h"

enum {
    FRAMES = 1001,
    PERIOD_NS = 100000,
};

/* What each frame takes, in hundredths of the period. */
struct modelled_stream {
    int receive, upload, compute, download, launch, send, starved;
    int inputs;
    bool thinned; /* only one frame in sixteen is timed */
    enum fl_schedule schedule;
};

static struct fl_frame_record record_of(struct modelled_stream stream, int64_t index)
{
    const int64_t unit = PERIOD_NS / 100, now_ns = FL_NS_PER_S + index * PERIOD_NS;
    struct fl_frame_record record = {
        .done_ns = now_ns,
        .time_ns = {-1, -1, -1},
        .input_bytes = 1000000,
        .schedule = stream.schedule ? stream.schedule : FL_SCHEDULE_FRAMES,
        .transit = {.input = (int)(index % FL_MAX(stream.inputs, 1)),
                    .ready_ns = stream.receive * unit,
                    .launched_ns = stream.launch * unit,
                    .sent_ns = now_ns + stream.send * unit,
                    .starved_ns = index * stream.starved * unit},
    };
    const int works[] = {stream.upload, stream.compute, stream.download};
    for (int work = 0; work < FL_WORK_KINDS; work++) {
        if (works[work] && (!stream.thinned || index % 16 == 0)) {
            record.time_ns[work] = works[work] * unit;
            record.span_count++;
        }
    }
    return record;
}

/* With `held_ns`, the last send has been under way for that long. */
static struct fl_evidence evidence_of(struct modelled_stream stream, int64_t held_ns)
{
    struct fl_excerpt *excerpt = malloc(sizeof *excerpt + FRAMES * sizeof *excerpt->records);
    assert_non_null(excerpt);
    excerpt->count = FRAMES;
    for (int i = 0; i < FRAMES; i++)
        excerpt->records[i] = record_of(stream, i);
    excerpt->now_ns = excerpt->records[FRAMES - 1].done_ns + held_ns;
    if (held_ns)
        excerpt->records[FRAMES - 1].transit.sent_ns = 0;

    struct fl_evidence evidence = {.on_gpu = true, .slots = 4, .input = "tcp://panel:1"};
    assert_true(fl_shares_measure(&evidence.shares, excerpt));
    free(excerpt);
    return evidence;
}

static void each_part_is_named_with_its_share(void **state)
{
    static const struct {
        struct modelled_stream stream;
        const char *name, *sentence, *advice;
    } cases[] = {
        {{10, 95, 30, 90, 5, 2}, "link", "uploads run 95 %", "PCIe"},
        {{10, 50, 30, 97, 5, 2}, "link", "downloads run 97 %", "--output-type"},
        {{10, 95, 30, 90, 5, 2, .thinned = true}, "link", "uploads run 95 %", "PCIe"},
        {{10, 90, 99, 90, 5, 2}, "kernels", "they run 99 %", "--passes on"},
        {{10, 20, 20, 20, 92, 2}, "kernels", "launching them takes 92 %", "larger frames"},
        {{10, 0, 99, 0, 5, 2, .schedule = FL_SCHEDULE_MAPPED},
         "kernels",
         "they run",
         "--mode frames"},
        {{10, 45, 10, 40, 5, 2, .schedule = FL_SCHEDULE_SERIAL}, "link", "run 45 %", "--mode auto"},
        {{10, 20, 20, 20, 5, 96}, "output", "takes 96 %", "recording"},
        {{93, 40, 20, 40, 5, 2, 90}, "socket", "decoding the frames of tcp://panel:1", "threads="},
        {{93, 40, 20, 40, 5, 2, 90}, "socket", "93 % of the time, at 10 GB/s", "--ring"},
        /* A flood that is dropped for the link's sake. */
        {{99, 90, 20, 40, 5, 2, 90}, "link", "uploads run 90 %", "PCIe"},
        {{93, 40, 20, 40, 5, 2, 90, .inputs = 2}, "sender", "more than 47 %", "network"},
        {{10, 60, 20, 40, 5, 2, 90}, "sender", "at 10000 frames/s", "network"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        const struct fl_evidence evidence = evidence_of(cases[i].stream, 0);
        const struct fl_bottleneck verdict = fl_bottleneck_find(&evidence);
        assert_contains(verdict.sentence.text, cases[i].sentence);
        assert_string_equal(fl_bottleneck_names[verdict.kind], cases[i].name);
        assert_contains(verdict.advice, cases[i].advice);
    }
}

static void a_socket_is_named_for_the_librarys_thread(void **state)
{
    struct fl_evidence evidence =
        evidence_of((struct modelled_stream){30, 20, 10, 20, 5, 2, 90}, 0);
    evidence.reading = 0.98;
    const struct fl_bottleneck verdict = fl_bottleneck_find(&evidence);
    assert_int_equal(verdict.kind, FL_BOTTLENECK_SOCKET);
    assert_contains(verdict.sentence.text, "reading tcp://panel:1 keeps a thread busy 98 %");
}

static void too_few_slots_are_pointed_out(void **state)
{
    struct fl_evidence evidence = evidence_of((struct modelled_stream){10, 60, 55, 58, 5, 2}, 0);
    evidence.slots = 2;
    assert_contains(fl_bottleneck_find(&evidence).advice, "--slots");
}

static void the_cpu_has_no_link(void **state)
{
    struct fl_evidence evidence = evidence_of((struct modelled_stream){1, 50, 10, 35, 96, 2}, 0);
    evidence.on_gpu = false;
    const struct fl_bottleneck verdict = fl_bottleneck_find(&evidence);
    assert_int_equal(verdict.kind, FL_BOTTLENECK_KERNELS);
    assert_true(isnan(verdict.busy[FL_BOTTLENECK_LINK]));
}

static void a_send_that_never_ends_outweighs_the_frames_before_it(void **state)
{
    const struct fl_evidence evidence =
        evidence_of((struct modelled_stream){10, 95, 30, 90, 5, 2}, 60 * FL_NS_PER_S);
    assert_int_equal(fl_bottleneck_find(&evidence).kind, FL_BOTTLENECK_OUTPUT);
    assert_false(evidence.shares.stale);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_part_is_named_with_its_share),
        cmocka_unit_test(a_socket_is_named_for_the_librarys_thread),
        cmocka_unit_test(too_few_slots_are_pointed_out),
        cmocka_unit_test(the_cpu_has_no_link),
        cmocka_unit_test(a_send_that_never_ends_outweighs_the_frames_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
