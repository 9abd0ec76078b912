#include "kernels/chain/chain.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/fnv.h"
#include "base/text.h"
#include "kernels/chain/order.h"

#define QUOTES "\"'"

/* As strcspn(), but it passes over what is in quotes. One that is left open reaches to the end. */
static size_t span(const char *text, const char *stops)
{
    const char *at = text;
    for (char quote = 0; *at && (quote || !strchr(stops, *at)); at++)
        if (quote ? *at == quote : strchr(QUOTES, *at) != NULL)
            quote = (char)(quote ? 0 : *at);
    return at - text;
}

/* The same for strsep(). */
static char *take_until(char **rest, const char *stops)
{
    char *start = *rest, *end = start + span(start, stops);
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return start;
}

/* Replaces what a web page or a word processor puts in by what was meant. */
static void make_plain(char *text)
{
    static const char *const twins[][2] = {{"\u00a0", " "}, {"\u201c", "\""}, {"\u201d", "\""},
                                           {"\u2018", "'"}, {"\u2019", "'"},  {"\u2212", "-"},
                                           {"\u2013", "-"}, {"\u00d7", "*"}};
    char *out = text;
    for (const char *in = text; *in;) {
        size_t i = 0;
        while (i < FL_COUNT(twins) && strncmp(in, twins[i][0], strlen(twins[i][0])) != 0)
            i++;
        const char plain = *(i < FL_COUNT(twins) ? twins[i][1] : in);
        in += i < FL_COUNT(twins) ? strlen(twins[i][0]) : 1;
        *out++ = (char)(isspace((unsigned char)plain) ? ' ' : plain);
    }
    *out = '\0';
}

/* Leaves single spaces between words, and none around the '=', ',' and '/' within an option. What
 * is in quotes stays. The text must be plain. */
static void close_up(char *text)
{
    char *out = text;
    for (const char *in = text + strspn(text, " "); *in; in += strspn(in, " ")) {
        if (out > text && !strchr("=,/", out[-1]) && !strchr("=,/", *in))
            *out++ = ' ';
        const size_t length = span(in, " ");
        memmove(out, in, length);
        out += length;
        in += length;
    }
    *out = '\0';
}

static int find_stage(struct fl_link *link, const struct fl_catalog *catalog, const char *name,
                      struct fl_error *error)
{
    char names[400];
    struct fl_text known = fl_text_over(names, sizeof names);
    for (int i = 0; catalog->stages[i]; i++) {
        if (strcmp(catalog->stages[i]->name, name) == 0) {
            link->stage = catalog->stages[i];
            return 0;
        }
        fl_text_add(&known, "%s%s", i ? ", " : "", catalog->stages[i]->name);
    }
    for (const struct fl_preset *preset = catalog->presets; preset->name; preset++) {
        if (strcmp(preset->name, name) == 0)
            return fl_fail(error, -EINVAL,
                           "the preset %s takes no options: spell it out, or use set", name);
        fl_text_add(&known, ", %s", preset->name);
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
        return fl_fail(error, -EINVAL, "'%.40s' is not OPTION=VALUE; is a '|' missing%s?", key,
                       link->stage->take_option ? ", or are quotes" : "");
    if (*value && strchr(QUOTES, *value)) {
        char *closing = strchr(value + 1, *value);
        if (!closing || closing[1])
            return fl_fail(error, -EINVAL, "%.40s is %.100s, expected a closing quote at its end",
                           key, value);
        *closing = '\0';
        value++;
    }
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
    if (link->stage->take_option)
        return link->stage->take_option(link->params, key, value, error);
    return fl_fail(error, -EINVAL, "unknown option '%.40s', expected %sname", key, names);
}

static int set_options(struct fl_link *link, char *words, struct fl_error *error)
{
    uint64_t given = 0;
    while (words) {
        const int rc = set_option(link, take_until(&words, " "), &given, error);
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

static int add_link(struct fl_chain *chain, const struct fl_catalog *catalog, char *words,
                    struct fl_error *error)
{
    if (!*words)
        return fl_fail(error, -EINVAL, "stage %d is empty: expected a name on both sides of '|'",
                       chain->count + 1);
    if (chain->count == FL_MAX_LINKS)
        return fl_fail(error, -EINVAL, "a chain has at most %d stages", FL_MAX_LINKS);

    struct fl_link *link = &chain->links[chain->count++];
    int rc = find_stage(link, catalog, strsep(&words, " "), error);
    if (rc < 0)
        return rc;
    snprintf(link->name, sizeof link->name, "%s", link->stage->name);
    link->params = calloc(1, link->stage->params_size + 1);
    if (!link->params)
        return fl_fail(error, -ENOMEM, "no memory for the chain");

    rc = set_options(link, words, error);
    link->flags = link->stage->flags;
    if (rc == 0 && link->stage->adjust_flags)
        link->flags = link->stage->adjust_flags(link->params, link->flags);
    if (rc == 0)
        rc = check_repeats(chain, link, error);
    if (rc == 0)
        rc = fl_order_check(chain, error);
    return rc < 0 ? fl_fail_in(error, rc, link->stage->name) : 0;
}

static const char *spelt_out(const struct fl_catalog *catalog, const char *words)
{
    for (const struct fl_preset *preset = catalog->presets; preset->name; preset++)
        if (strcmp(preset->name, words) == 0)
            return preset->chain;
    return words;
}

/* Returns the text with regular spacing and without presets, from malloc; or NULL. */
static char *tidied(const struct fl_catalog *catalog, const char *text)
{
    char *copy = strdup(text), *tidy = NULL;
    if (copy)
        make_plain(copy);

    size_t size;
    FILE *stream = copy ? open_memstream(&tidy, &size) : NULL;
    for (char *rest = stream && *fl_text_trim(copy) ? copy : NULL; rest;) {
        char *words = take_until(&rest, "|");
        close_up(words);
        fprintf(stream, "%s%s", spelt_out(catalog, words), rest ? " | " : "");
    }
    if (stream && fclose(stream) != 0) {
        free(tidy);
        tidy = NULL;
    }
    free(copy);
    return tidy;
}

int fl_chain_parse(struct fl_chain *chain, const struct fl_catalog *catalog, const char *text,
                   struct fl_error *error)
{
    *chain = (struct fl_chain){0};
    if (strlen(text) > FL_MAX_CHAIN_BYTES)
        return fl_fail(error, -EINVAL, "a chain has at most %d bytes", FL_MAX_CHAIN_BYTES);

    chain->text = tidied(catalog, text);
    char *copy = chain->text ? strdup(chain->text) : NULL;
    int rc = copy ? 0 : fl_fail(error, -ENOMEM, "no memory for the chain");
    /* Every change of the settings parses this text again. */
    if (rc == 0 && strlen(copy) > FL_MAX_CHAIN_BYTES)
        rc = fl_fail(error, -EINVAL, "a chain has at most %d bytes", FL_MAX_CHAIN_BYTES);
    for (char *rest = rc == 0 && *copy ? copy : NULL; rc == 0 && rest;)
        rc = add_link(chain, catalog, fl_text_trim(take_until(&rest, "|")), error);
    free(copy);
    if (rc < 0)
        fl_chain_free(chain);
    return rc;
}

void fl_chain_free(struct fl_chain *chain)
{
    for (int i = 0; i < chain->count; i++) {
        free(chain->links[i].params);
        fl_loaded_image_release(chain->links[i].image);
    }
    free(chain->text);
    *chain = (struct fl_chain){0};
}

int fl_chain_find(const struct fl_chain *chain, const char *name, struct fl_error *error)
{
    char names[300];
    struct fl_text known = fl_text_over(names, sizeof names);
    int found = -1;
    for (int i = 0; i < chain->count; i++) {
        fl_text_add(&known, "%s%s", i ? ", " : "", chain->links[i].name);
        if (strcmp(chain->links[i].name, name) != 0)
            continue;
        if (found >= 0)
            return fl_fail(error, -EINVAL,
                           "the chain has %s twice: tell them apart with name=", name);
        found = i;
    }
    if (found < 0)
        return fl_fail(error, -EINVAL, "the chain has nothing named '%.40s'%s%s", name,
                       chain->count ? ", only " : "", names);
    return found;
}

bool fl_chain_has(const struct fl_chain *chain, int first, unsigned flags)
{
    for (int i = first; i < chain->count; i++)
        if (chain->links[i].flags & flags)
            return true;
    return false;
}

static const struct fl_option *find_option(const struct fl_stage *stage, const char *key)
{
    for (const struct fl_option *option = stage->options; option->name; option++)
        if (strcmp(option->name, key) == 0)
            return option;
    return NULL;
}

/* Returns the word KEY=... of link `index` in a tidy text, with the space before it; or the link's
 * end, with a length of 0. */
static const char *find_word(const char *text, int index, const char *key, size_t *length)
{
    for (; index > 0; index--)
        text += span(text, "|") + 2;
    for (text += strcspn(text, " "); *text && text[1] != '|'; text += *length) {
        *length = 1 + span(text + 1, " ");
        if (strncmp(text + 1, key, strlen(key)) == 0 && text[1 + strlen(key)] == '=')
            return text;
    }
    *length = 0;
    return text;
}

/* A `value` of NULL removes the word. */
static int replace_word(char **text, int index, const char *key, const char *quote,
                        const char *value, struct fl_error *error)
{
    size_t length;
    const char *word = find_word(*text, index, key, &length);
    const int before = (int)(word - *text);
    char *edited;
    if ((value ? asprintf(&edited, "%.*s %s=%s%s%s%s", before, *text, key, quote, value, quote,
                          word + length)
               : asprintf(&edited, "%.*s%s", before, *text, word + length)) < 0)
        return fl_fail(error, -ENOMEM, "no memory for the chain");
    free(*text);
    *text = edited;
    return 0;
}

/* Whether it can stand in a chain's text without changing what follows it. */
static bool is_one_word(const char *value)
{
    const char *closing = *value && strchr(QUOTES, *value) ? strchr(value + 1, *value) : NULL;
    return closing ? !closing[1] : !strpbrk(value, " |" QUOTES);
}

/* `parts` is a copy of the assignment, to be cut up. */
static int assign(const struct fl_chain *chain, char **text, const char *assignment, char *parts,
                  struct fl_error *error)
{
    make_plain(parts);
    char *key = fl_text_trim(strsep(&parts, "="));
    const char *name = strsep(&key, ".");
    if (!parts || !*name || !key || !*key || strpbrk(key, " |" QUOTES))
        return fl_fail(error, -EINVAL, "'%.60s' is not STAGE.OPTION=VALUE", assignment);
    const int index = fl_chain_find(chain, name, error);
    FL_TRY(index);
    if (strcmp(key, "name") == 0)
        return fl_fail(error, -EINVAL, "a stage can be renamed only with a new chain");

    const struct fl_stage *stage = chain->links[index].stage;
    const struct fl_option *option = find_option(stage, key);
    char *value = fl_text_trim(parts);
    /* An unknown option stays, for the parser to name those that there are. */
    if (!*value && (option || stage->take_option))
        return replace_word(text, index, key, "", NULL, error);
    /* The shell has taken an expression's quotes off. */
    if (option && option->type == FL_OPTION_EXPRESSION && !strpbrk(value, QUOTES))
        return replace_word(text, index, key, "\"", value, error);
    close_up(value);
    if (!is_one_word(value))
        return fl_fail(error, -EINVAL, "'%.60s' is not STAGE.OPTION=VALUE", assignment);
    return replace_word(text, index, key, "", value, error);
}

int fl_chain_set(const struct fl_chain *chain, char **text, const char *assignment,
                 struct fl_error *error)
{
    char *copy = strdup(assignment);
    const int rc = copy ? assign(chain, text, assignment, copy, error)
                        : fl_fail(error, -ENOMEM, "no memory for the chain");
    free(copy);
    return rc;
}

bool fl_link_is_namesake(const struct fl_link *link, const struct fl_link *other)
{
    return link->stage == other->stage && strcmp(link->name, other->name) == 0;
}

uint64_t fl_link_name_hash(const struct fl_link *link)
{
    return fl_fnv_text(fl_fnv_text(0, link->stage->name), link->name);
}

static void set_image(struct fl_link *link, struct fl_loaded_image *image)
{
    fl_loaded_image_release(link->image);
    link->image = fl_loaded_image_hold(image);
}

void fl_link_cue(struct fl_link *link, struct fl_loaded_image *image)
{
    link->cues++;
    set_image(link, image);
}

void fl_chain_carry_cues(struct fl_chain *chain, const struct fl_chain *old)
{
    for (struct fl_link *link = chain->links; link < chain->links + chain->count; link++)
        for (const struct fl_link *other = old->links; other < old->links + old->count; other++)
            if (fl_link_is_namesake(link, other)) {
                link->cues = other->cues;
                set_image(link, other->image);
            }
}
