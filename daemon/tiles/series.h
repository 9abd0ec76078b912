/* What the matcher keeps of one series of a tiled source: its open frames, those that have left
 * lately, and how far the sender of each tile has got. */
#ifndef FL_DAEMON_TILES_SERIES_H
#define FL_DAEMON_TILES_SERIES_H

#include "daemon/accounting/series.h"
#include "daemon/tiles/assembly.h"

enum {
    FL_MAX_OPEN_FRAMES = 256,
    FL_REMEMBERED_FRAMES = 2 * FL_MAX_OPEN_FRAMES,
};

struct fl_tile_sender {
    bool has_joined, has_left;
    bool has_end;     /* one has come on its connection */
    bool is_given_up; /* no frame waits for it */
    bool is_late;     /* with its last tile */
    bool is_steady;   /* its last number followed the one before */
    int64_t lowest, highest;
    int64_t released; /* of its tiles */
    int64_t heard_ns;
    bool has_origin;
    struct fl_origin origin; /* of its last tile, in this series or before */

    /* See counter.h. */
    struct fl_optional_integer base; /* of its tiles in this series */
    int64_t shift;                   /* from its own numbers to those of the series */
    bool is_guessed;                 /* its counter did not agree with the others' */
    bool is_unproven;                /* it was near theirs, and could have been of another series */

    /* See doubts.h. The counts of tiles include those of earlier series. */
    bool came_behind; /* it joined when another was further on, or sent after an end */
    bool has_missed;  /* a whole series: this one, or one that it cannot be told from */
    bool has_surplus; /* it began another after this one, which nobody joined */
    int64_t since_behind, since_missed;
};

/* Starts zeroed. */
struct fl_tiled_series {
    struct fl_tiled_series *next;
    struct fl_optional_name source, name;
    bool one_at_a_time;
    struct fl_origin origin;
    bool has_fixed_origin; /* since a frame of its source has left */

    /* A series that one tile began by going back in its numbers is in doubt until another joins. If
     * none does, it is withdrawn: its tiles were late or repeated ones of that earlier series. */
    struct fl_tiled_series *doubted_from;
    int first_tile;
    bool is_withdrawn;

    struct fl_assembly *frames;
    int joined;
    int64_t highest, announced;
    int64_t began_ns, heard_ns;
    /* The detector's counter at its frame 0; and at its first tile, as that module has it. */
    struct fl_optional_integer base, first_base;
    bool has_run_on; /* that module's counter, from its series before */
    struct fl_tile_sender senders[FL_MAX_TILES];

    int64_t released, highest_released;
    struct fl_tile_form form; /* of the last of them */
    bool has_lacked;          /* a tile, in one of them */
    struct fl_released_frame {
        int64_t number, opened_ns; /* which is 0 in a place that is unused */
        struct fl_tile_set came;
    } remembered[FL_REMEMBERED_FRAMES];

    struct fl_fds open_on, ended_on; /* connections with tiles since their last end; with an end */
    int ends;
    bool has_shared_end;    /* one came on a connection with several tiles */
    struct fl_message *end; /* that has yet to leave */
    int64_t ended_ns, end_due_ns;
    bool has_sent_end;
    bool is_closed; /* its end has left, or a frame of a later series has */
};

enum fl_tile_standing {
    FL_TILE_IS_DUE,
    FL_TILE_IS_LATE, /* its frame has left without it */
    FL_TILE_IS_REPEATED,
};

static inline bool fl_tiled_series_is_over(const struct fl_tiled_series *series)
{
    return series->is_closed || series->is_withdrawn;
}

/* The number that the tile has in the series, once its sender is lined up. */
int64_t fl_tiled_series_number(const struct fl_tiled_series *series, const struct fl_header *tile);

void fl_tiled_series_insert(struct fl_tiled_series *series, struct fl_assembly *assembly);
/* The open frame of that number and form, or NULL. */
struct fl_assembly *fl_tiled_series_frame(const struct fl_tiled_series *series, int64_t number,
                                          struct fl_tile_form form);
bool fl_tiled_series_has_released(const struct fl_tiled_series *series, int64_t number);
enum fl_tile_standing fl_tiled_series_standing(const struct fl_tiled_series *series, int tile,
                                               int64_t number);
/* Whether the number can only be of a new count, or a repeat of an earlier one than the last. */
bool fl_tiled_series_starts_over(const struct fl_tiled_series *series, int tile, int64_t number);
/* Whether any other tile is still coming. */
bool fl_tiled_series_has_others(const struct fl_tiled_series *series, int tile);

/* Whether the frames that are open may be waiting for tiles that come after one of this number. */
bool fl_tiled_series_is_next(const struct fl_tiled_series *series, int64_t number);

void fl_tiled_series_note(struct fl_tiled_series *series, int tile, int64_t number,
                          struct fl_origin origin, int64_t now_ns);
/* Frames wait for the tile again if it would have been well within `wait_ns`. */
void fl_tiled_series_note_late(struct fl_tiled_series *series, int tile, int64_t number,
                               struct fl_origin origin, int64_t now_ns, int64_t wait_ns);

/* Returns the link to the frame of the lowest number if it has waited enough, or NULL. With
 * `is_urgent`, it does not wait for a tile whose sender has gone past it. */
struct fl_assembly **fl_tiled_series_choose(struct fl_tiled_series *series, bool is_overdue,
                                            bool is_urgent);
/* Of that frame, once it is unlinked. Returns whether it knows where an absent tile came from
 * last, which it puts into `absent_origin`. */
bool fl_tiled_series_release(struct fl_tiled_series *series, const struct fl_assembly *assembly,
                             struct fl_origin *absent_origin);

/* Whether a few modules have ended the series before its announced length, and the rest not. */
bool fl_tiled_series_goes_on(const struct fl_tiled_series *series);
/* Of one that has an end, and no open frame. */
bool fl_tiled_series_end_is_due(const struct fl_tiled_series *series, int64_t clock_ns);

#endif
