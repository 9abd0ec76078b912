/* What the frame numbers and the ends of series show to be missing, in scripted streams. */
#include "daemon/frames/census.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/core/samples.h"
#include "tests/proto/unit.h"

struct verdict {
    int64_t missing, late, repeated;
    int ends;
    struct fl_series_tally last_series;
};

struct stream {
    struct fl_ledger ledger;
    struct fl_census census;
    struct fl_header header;
    struct fl_origin origin;
    struct fl_ending endings[32];
    int ends;
    int64_t now_ns;
};

static void outwait_endings(struct stream *stream)
{
    stream->now_ns += 10 * FL_NS_PER_S;
    for (int i = 0; i < stream->ends; i++)
        fl_census_hold(&stream->census, &(struct fl_item){.ending = &stream->endings[i]},
                       stream->now_ns);
}

static void play_end(struct stream *stream, const char *word)
{
    struct fl_header end = {FL_MESSAGE_END, .frames = {strtol(word + 1, NULL, 10), word[1]}};
    if (*word == 'E')
        end.series = stream->header.series;
    stream->ends += fl_census_end(&stream->census, &stream->endings[stream->ends], &end,
                                  stream->origin, stream->now_ns);
}

static void play_frames(struct stream *stream, const char *word)
{
    char *rest;
    const int64_t first = strtol(word, &rest, 10);
    const int64_t last = *rest ? strtol(rest + 1, NULL, 10) : first;
    for (int64_t number = first; number <= last; number++) {
        stream->header.frame = (struct fl_optional_integer){number, true};
        fl_census_frame(&stream->census, &stream->header, stream->origin, FL_LOSS_KINDS,
                        stream->now_ns);
    }
}

/* 3 and 3-7 are frames, and ? is one without a readable header. e5 is an end that counts 5, and E5
 * one with the series' name. =a names the series from here on, @1 is the connection, and ~ a long
 * pause. */
static struct verdict play(const char *script)
{
    static struct stream stream;
    memset(&stream, 0, sizeof stream);
    fl_ledger_init(&stream.ledger);
    stream.census.ledger = &stream.ledger;

    char *words = strdup(script), *rest = words;
    for (const char *word; (word = strsep(&rest, " "));) {
        if (*word == '=')
            stream.header.series =
                (struct fl_optional_name){.value = {word[1]}, .present = word[1]};
        else if (*word == '@')
            stream.origin.connection = word[1] - '0';
        else if (*word == '~')
            outwait_endings(&stream);
        else if (*word == '?')
            fl_census_frame(&stream.census, &(struct fl_header){0}, stream.origin,
                            FL_REJECTED_HEADER, stream.now_ns);
        else if (*word == 'e' || *word == 'E')
            play_end(&stream, word);
        else
            play_frames(&stream, word);
    }
    free(words);
    outwait_endings(&stream);

    const struct fl_order_tally order = fl_ledger_read(&stream.ledger).order;
    fl_ledger_destroy(&stream.ledger);
    return (struct verdict){order.missing, order.late, order.repeated, stream.ends,
                            stream.endings[FL_MAX(stream.ends - 1, 0)].tally};
}

#define assert_missing(script, expected) assert_int_equal(play(script).missing, expected)

static void duplicates_leave_nothing_missing(void **state)
{
    assert_missing("0-10 5 11", 0);
    assert_missing("0-10 5 5 11", 0);
    assert_missing("0-10 5 6 11", 0);
    assert_missing("0-10 8 2 5 11", 0);
    assert_missing("0-10 0 11", 0);
    assert_missing("0-99 20-70 100", 0);
    assert_missing("0-10 5-20 e21", 0);
    assert_missing("0-10 0 11 e12", 0);
    assert_missing("0-10 5 6 11 e14", 0);
}

static void duplicates_hide_no_gap_and_keep_none_open(void **state)
{
    assert_missing("0-10 5 6 14", 3);
    assert_missing("0 1 3 4 1 5", 1);
    assert_missing("0 1 3 4 1 2 5", 0);
    assert_missing("0 1 3 4 4 2", 0);
    assert_missing("0 1 3 4 4 5 6 2", 0);
}

static void a_restarted_count_has_its_own_gaps(void **state)
{
    assert_missing("0-10 0-2 11", 8);
    assert_missing("0-10 0 3-20", 2);
    assert_missing("0 1 3 0-5 7", 2);
    assert_missing("0-999 1-100 1000", 899);
    assert_int_equal(play("0-10 0-20").repeated, 1);
}

static void a_frame_behind_its_end_is_taken_back(void **state)
{
    assert_missing("0 1 3 4 e5 ~ 2", 0);
    assert_missing("0 2 4 6 e7 ~ 1 5", 1);
    assert_missing("=a 0-2 E6 ~ 5 3", 1);
    assert_missing("=a 0 2 E3 ~ =b 0-4 =a 1", 0);

    const struct verdict stalled = play("1 3 5 e6 ~ 1 3 ~ @1 0 2 4 ~ e6 0 2 e4 @0 e4");
    assert_int_equal(stalled.missing, 0);
    assert_int_equal(stalled.ends, 2);
    assert_int_equal(stalled.last_series.received, 4);
}

static void the_next_series_is_not_taken_for_stragglers(void **state)
{
    assert_missing("0 1 3 4 e5 ~ 0-4 e5", 1);
    assert_int_equal(play("=a 1-4 E5 ~ 0-4 E5").last_series.missing, 0);
    assert_int_equal(play("0-2 e5 ~ 3-5 e3").last_series.missing, 0);
    /* Where only one connection brings ends, one series may be robbed, but not each in turn. */
    const char *thrice = "0 2 e3 ~ 0 @1 1 @0 2 e3 ~ 0 @1 1 @0 2 e3";
    assert_missing(thrice, 1);
    assert_int_equal(play(thrice).last_series.missing, 0);
}

static void an_end_that_is_held_up_on_one_connection_counts_once(void **state)
{
    const struct verdict verdict = play("0 @1 1 @0 e2 ~ @1 e2");
    assert_int_equal(verdict.missing, 0);
    assert_int_equal(verdict.ends, 1);
}

static void a_series_without_an_end_hides_no_shortfall(void **state)
{
    assert_missing("=a 0-2 =b 0 1 e5", 3);
    assert_missing("=a 0-9 = 0 1 e5", 3);
    assert_missing("0-9 =b 0 1 E5", 3);
    assert_missing("=a 0-9 =b 0-4 e5 e5", 5);
    assert_missing("0-9 0 1 e5", 3);
    assert_missing("0-9 0 e5", 4);
    assert_missing("0-9 0-3 2 4 6 e9", 2);
    assert_int_equal(play("0-9 0-4 e5").last_series.received, 5);
}

static void an_end_counts_all_that_is_of_its_series(void **state)
{
    assert_missing("0-2 0-2 0-2 e9", 0);
    assert_missing("=a 0-4 e5", 0);
    assert_missing("0-4 =a E5", 0);
    assert_missing("=a ? 1 2 ? e4", 0);
    assert_missing("=a 0 1 = 7 =a 2 E4", 0);
}

static void two_senders_end_their_own_series(void **state)
{
    assert_missing("=a 0-2 @1 = 0-4 e5 @0 =a 3 E4", 0);
    assert_missing("0-2 @1 =a 0-4 @0 = 3 @1 =a E5 @0 e4", 0);
}

/* Returns how many of its frames are lost. Some others come twice, and the end counts that in. */
static int write_series(struct fl_text *script, struct random *random, int first, int count)
{
    int lost = 0, sent = count, last = -1;
    for (int number = first; number < first + count; number++) {
        if (random_below(random, 6) == 0) {
            lost++;
            continue;
        }
        fl_text_add(script, "%d ", number);
        if (last >= 0 && random_below(random, 5) == 0) {
            fl_text_add(script, "%d ", last);
            sent++;
        }
        last = number;
    }
    fl_text_add(script, "e%d ~ ", sent);
    return lost;
}

static void random_losses_among_duplicates_are_counted_exactly(void **state)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct random random = {seed};
        char words[2048];
        struct fl_text script = fl_text_over(words, sizeof words);
        int lost = 0;
        for (int series = 0; series < 4; series++) {
            fl_text_add(&script, "=%c ", 'a' + series);
            lost += write_series(&script, &random, seed % 2 ? 0 : 40 * series, 40);
        }
        fl_text_add(&script, "~");
        if (play(words).missing != lost)
            fail_msg("%d are lost, not %d, in: %s", lost, (int)play(words).missing, words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(duplicates_leave_nothing_missing),
        cmocka_unit_test(duplicates_hide_no_gap_and_keep_none_open),
        cmocka_unit_test(a_restarted_count_has_its_own_gaps),
        cmocka_unit_test(a_frame_behind_its_end_is_taken_back),
        cmocka_unit_test(the_next_series_is_not_taken_for_stragglers),
        cmocka_unit_test(an_end_that_is_held_up_on_one_connection_counts_once),
        cmocka_unit_test(a_series_without_an_end_hides_no_shortfall),
        cmocka_unit_test(an_end_counts_all_that_is_of_its_series),
        cmocka_unit_test(two_senders_end_their_own_series),
        cmocka_unit_test(random_losses_among_duplicates_are_counted_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
