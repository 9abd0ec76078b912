/* A request's members, as the description has them, on the command line. */
#ifndef FL_CLIENTS_CTL_MEMBERS_H
#define FL_CLIENTS_CTL_MEMBERS_H

#include "base/text.h"
#include "clients/ctl/call.h"

/* Returns NULL if there is none of that name. */
const json_t *fl_members_find(const json_t *members, const char *name);

/* It may be neither. */
bool fl_member_is_flag(const json_t *member);
bool fl_member_is_argument(const json_t *member);
/* As an argument, such a one takes all that are left. */
bool fl_member_is_list(const json_t *member);

void fl_member_show_argument(const json_t *member, struct fl_text *text);

struct fl_member_flag {
    char name[128], help[256], initial[32];
};

/* The flag points into `texts`. */
struct fl_flag fl_member_as_flag(const json_t *member, struct fl_member_flag *texts);

/* Makes the call's request from its flags and its first arguments. */
enum fl_exit fl_members_read(struct fl_call *call);

#endif
