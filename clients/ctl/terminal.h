/* The whole of the terminal on standard output, for as long as a command runs. */
#ifndef FL_CLIENTS_CTL_TERMINAL_H
#define FL_CLIENTS_CTL_TERMINAL_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <termios.h>

struct fl_terminal {
    int signals; /* a signalfd */
    sigset_t mask_before;
    bool has_keys;
    struct termios modes_before;
};

struct fl_extent {
    int columns, rows;
};

enum fl_terminal_event {
    FL_TERMINAL_TIMEOUT,
    FL_TERMINAL_REDRAW, /* it has another size, or was someone else's for a while */
    FL_TERMINAL_QUIT,
};

/* 80 x 24 if there is none, or it does not tell. */
struct fl_extent fl_terminal_extent(void);

/* Returns false, and changes nothing, unless standard output is a terminal that can be drawn on.
 * Until it is closed, signals that end or stop the program take effect in fl_terminal_wait(). */
bool fl_terminal_open(struct fl_terminal *terminal);
/* Leaves it as it was found. */
void fl_terminal_close(struct fl_terminal *terminal);

/* Replaces what it shows with these lines, as many as fit. */
void fl_terminal_show(const char *lines);
enum fl_terminal_event fl_terminal_wait(struct fl_terminal *terminal, int64_t deadline_ns);

#endif
