#include "clients/ctl/terminal.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/common.h"

/* The alternate screen, with no cursor and no wrapping; and back. */
#define TAKE "\033[?1049h\033[?25l\033[?7l"
#define GIVE_BACK "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"

struct fl_extent fl_terminal_extent(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_col || !size.ws_row)
        return (struct fl_extent){80, 24};
    return (struct fl_extent){size.ws_col, size.ws_row};
}

static void take(struct fl_terminal *terminal)
{
    terminal->has_keys = tcgetattr(STDIN_FILENO, &terminal->modes_before) == 0;
    if (terminal->has_keys) {
        struct termios modes = terminal->modes_before;
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
    fputs(TAKE, stdout);
}

static void give_back(const struct fl_terminal *terminal)
{
    fputs(GIVE_BACK, stdout);
    fflush(stdout);
    if (terminal->has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal->modes_before);
}

bool fl_terminal_open(struct fl_terminal *terminal)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    const char *kind = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || !kind || strcmp(kind, "dumb") == 0)
        return false;

    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < FL_COUNT(numbers); i++)
        sigaddset(&signals, numbers[i]);
    terminal->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    if (terminal->signals < 0)
        return false;
    pthread_sigmask(SIG_BLOCK, &signals, &terminal->mask_before);
    /* A picture that is written in one piece does not flicker. */
    static char buffer[1 << 15];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    take(terminal);
    return true;
}

void fl_terminal_close(struct fl_terminal *terminal)
{
    give_back(terminal);
    close(terminal->signals);
    pthread_sigmask(SIG_SETMASK, &terminal->mask_before, NULL);
}

void fl_terminal_show(const char *lines)
{
    const int rows = fl_terminal_extent().rows;
    fputs(HOME, stdout);
    /* Clearing after a line that fills the width would take its last character. */
    for (int row = 0; row < rows && *lines; row++) {
        const int length = (int)strcspn(lines, "\n");
        printf(CLEAR_LINE "%.*s", length, lines);
        lines += length + (lines[length] != '\0');
        if (row < rows - 1)
            fputs(*lines ? "\r\n" : "\r\n" CLEAR_BELOW, stdout);
    }
    fflush(stdout);
}

static void suspend(struct fl_terminal *terminal)
{
    sigset_t mask;
    give_back(terminal);
    raise(SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &terminal->mask_before, &mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    take(terminal);
}

static enum fl_terminal_event take_signal(struct fl_terminal *terminal)
{
    struct signalfd_siginfo info;
    if (read(terminal->signals, &info, sizeof info) != sizeof info)
        return FL_TERMINAL_QUIT;
    if (info.ssi_signo == SIGTSTP)
        suspend(terminal);
    return info.ssi_signo == SIGTSTP || info.ssi_signo == SIGWINCH ? FL_TERMINAL_REDRAW
                                                                   : FL_TERMINAL_QUIT;
}

enum fl_terminal_event fl_terminal_wait(struct fl_terminal *terminal, int64_t deadline_ns)
{
    struct pollfd sources[] = {{terminal->signals, POLLIN},
                               {terminal->has_keys ? STDIN_FILENO : -1, POLLIN}};
    const int64_t left_ms = FL_DIVIDE_UP(deadline_ns - fl_now_ns(), FL_NS_PER_MS);
    if (ferror(stdout))
        return FL_TERMINAL_QUIT;
    if (poll(sources, FL_COUNT(sources), (int)FL_MAX(left_ms, 0)) <= 0)
        return FL_TERMINAL_TIMEOUT;
    if (sources[0].revents)
        return take_signal(terminal);

    char keys[64];
    const ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    return count <= 0 || memchr(keys, 'q', count) ? FL_TERMINAL_QUIT : FL_TERMINAL_REDRAW;
}
