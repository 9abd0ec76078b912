#include "kernels/chain.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Leaves single spaces between words, and none around the '=', ',' and '/' within an option. */
static void close_up(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (!isspace((unsigned char)*in))
            *out++ = *in;
        else if (out > text && !strchr(" =,/", out[-1]) && !isspace((unsigned char)in[1]) &&
                 !strchr("=,/", in[1]))
            *out++ = ' ';
    }
    *out = '\0';
}

static int find_stage(struct fl_link *link, const char *name, struct fl_error *error)
{
    char names[400];
    struct fl_text known = fl_text_over(names, sizeof names);
    for (int i = 0; fl_stages[i]; i++) {
        if (strcmp(fl_stages[i]->name, name) == 0) {
            link->stage = fl_stages[i];
            return 0;
        }
        fl_text_add(&known, "%s%s", i ? ", " : "", fl_stages[i]->name);
    }
    return fl_fail(error, -EINVAL, "unknown stage '%.40s', expected one of %s", name, names);
}

static int set_name(struct fl_link *link, const char *name, struct fl_error *error)
{
    const size_t length = strlen(name);
    bool plain = length > 0 && length < sizeof link->name;
    for (size_t i = 0; plain && i < length; i++)
        plain = isalnum((unsigned char)name[i]) || name[i] == '_' || name[i] == '-';
    if (!plain)
        return fl_fail(error, -EINVAL,
                       "name is '%.40s', expected 1 to %zu letters, digits, '_' or '-'", name,
                       sizeof link->name - 1);
    memcpy(link->name, name, length + 1);
    return 0;
}

/* `given` has a bit for each option of the table that has been set. */
static int set_option(struct fl_link *link, char *word, uint64_t *given, struct fl_error *error)
{
    char *value = word;
    const char *key = strsep(&value, "=");
    if (!value)
        return fl_fail(error, -EINVAL, "'%.40s' is not OPTION=VALUE; is a '|' missing?", key);
    if (strcmp(key, "name") == 0)
        return set_name(link, value, error);

    char names[300];
    struct fl_text known = fl_text_over(names, sizeof names);
    for (int i = 0; link->stage->options[i].name; i++) {
        const struct fl_option *option = &link->stage->options[i];
        fl_text_add(&known, "%s, ", option->name);
        if (strcmp(option->name, key) != 0)
            continue;
        if (*given >> i & 1)
            return fl_fail(error, -EINVAL, "%s is given twice", key);
        *given |= UINT64_C(1) << i;
        return fl_option_parse(option, value, link->params, error);
    }
    return fl_fail(error, -EINVAL, "unknown option '%.40s', expected %sname", key, names);
}

static int set_options(struct fl_link *link, char *words, struct fl_error *error)
{
    uint64_t given = 0;
    while (words) {
        const int rc = set_option(link, strsep(&words, " "), &given, error);
        if (rc < 0)
            return rc;
    }
    for (int i = 0; link->stage->options[i].name; i++) {
        const struct fl_option *option = &link->stage->options[i];
        if (given >> i & 1)
            continue;
        if (option->required)
            return fl_fail(error, -EINVAL, "%s= is needed: %s", option->name, option->help);
        fl_option_reset(option, link->params);
    }
    return link->stage->check ? link->stage->check(link->params, error) : 0;
}

static int check_repeats(const struct fl_chain *chain, const struct fl_link *link,
                         struct fl_error *error)
{
    const bool named = strcmp(link->name, link->stage->name) != 0;
    for (const struct fl_link *other = chain->links; other < link; other++) {
        if (other->stage == link->stage && link->stage->flags & FL_STAGE_ONCE)
            return fl_fail(error, -EINVAL, "it can be in a chain only once");
        if (named && strcmp(other->name, link->name) == 0)
            return fl_fail(error, -EINVAL, "the name '%s' is taken", link->name);
    }
    return 0;
}

static int add_link(struct fl_chain *chain, char *words, struct fl_error *error)
{
    if (!*words)
        return fl_fail(error, -EINVAL, "stage %d is empty: expected a name on both sides of '|'",
                       chain->count + 1);
    if (chain->count == FL_MAX_LINKS)
        return fl_fail(error, -EINVAL, "a chain has at most %d stages", FL_MAX_LINKS);

    struct fl_link *link = &chain->links[chain->count++];
    int rc = find_stage(link, strsep(&words, " "), error);
    if (rc < 0)
        return rc;
    snprintf(link->name, sizeof link->name, "%s", link->stage->name);
    link->params = calloc(1, link->stage->params_size + 1);
    if (!link->params)
        return fl_fail(error, -ENOMEM, "no memory for the chain");

    rc = set_options(link, words, error);
    if (rc == 0)
        rc = check_repeats(chain, link, error);
    return rc < 0 ? fl_fail_in(error, rc, link->stage->name) : 0;
}

static int add_links(struct fl_chain *chain, char *rest, struct fl_text *tidy,
                     struct fl_error *error)
{
    if (!*fl_text_trim(rest))
        return 0;
    while (rest) {
        char *words = strsep(&rest, "|");
        close_up(words);
        fl_text_add(tidy, "%s%s", chain->count ? " | " : "", words);
        const int rc = add_link(chain, words, error);
        if (rc < 0)
            return rc;
    }
    return 0;
}

int fl_chain_parse(struct fl_chain *chain, const char *text, struct fl_error *error)
{
    *chain = (struct fl_chain){0};
    if (strlen(text) > FL_MAX_CHAIN_BYTES)
        return fl_fail(error, -EINVAL, "a chain has at most %d bytes", FL_MAX_CHAIN_BYTES);

    const size_t size = strlen(text) + sizeof " | " * FL_MAX_LINKS;
    char *copy = strdup(text);
    chain->text = malloc(size);

    int rc = fl_fail(error, -ENOMEM, "no memory for the chain");
    if (copy && chain->text) {
        struct fl_text tidy = fl_text_over(chain->text, size);
        rc = add_links(chain, copy, &tidy, error);
    }
    free(copy);
    if (rc < 0)
        fl_chain_free(chain);
    return rc;
}

void fl_chain_free(struct fl_chain *chain)
{
    for (int i = 0; i < chain->count; i++)
        free(chain->links[i].params);
    free(chain->text);
    *chain = (struct fl_chain){0};
}
