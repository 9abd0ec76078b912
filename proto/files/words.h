/* The words of a typed list: numbers, spans and the names of axes. */
#ifndef FL_PROTO_FILES_WORDS_H
#define FL_PROTO_FILES_WORDS_H

#include "proto/files/rects.h"

/* What a word or a column stands for. The axes come first, to serve as indices. */
enum fl_meaning {
    FL_MEANS_X,
    FL_MEANS_Y,
    FL_MEANS_WIDTH,
    FL_MEANS_HEIGHT,
    FL_MEANS_LAST_X,
    FL_MEANS_LAST_Y,
    FL_MEANS_NOTHING, /* a word such as "pixel" or "dead" */
    FL_MEANS_UNKNOWN,
};

enum fl_word_kind {
    FL_WORD_END,
    FL_WORD_SPAN,
    FL_WORD_BAD_NUMBER,
    FL_WORD_TEXT,
};

struct fl_word {
    enum fl_word_kind kind;
    const char *text;
    int length; /* for messages, so cut to a few dozen bytes */
    struct fl_index_range span;
    enum fl_meaning meaning; /* of text */
    bool plural;
};

/* Puts ASCII in place of the spaces, dashes and quotes that word processors type. */
void fl_words_simplify(char *text);

/* Whether the word, in either case, is in a list that has a space after each of its own. */
bool fl_word_is_among(const char *word, size_t length, const char *list);

/* Takes the next word of a line, and moves `*at` after it. */
struct fl_word fl_word_take(const char **at);

/* Whether a line names rows before columns in any way, as "Y/X", "r c" and "order=yx" do. */
bool fl_words_hint_y_first(const char *line);

/* Reads a table's cell that holds one number or span. A comma is part of the number here. */
bool fl_cell_span(const char *cell, struct fl_index_range *span);

/* Reads a table's heading, such as "Pixel X", "row_end" or "col (px)". */
enum fl_meaning fl_cell_meaning(const char *cell);

/* Whether a heading that means no coordinate is known to leave an entry's pixels as they are. */
bool fl_cell_is_remark(const char *cell);

#endif
