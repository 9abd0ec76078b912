/* A chain's text and, on a second line, an edit of it: parsed, and compiled for a small frame. */
#include "kernels/compiler/program.h"
#include "kernels/stages/list.h"
#include "tests/fuzz/fuzz.h"

static void *take(struct fl_memory *memory, const void *contents, size_t bytes)
{
    (void)memory;
    void *block = calloc(1, bytes + 1);
    return block && contents ? memcpy(block, contents, bytes) : block;
}

static void give_back(struct fl_memory *memory, void *block)
{
    (void)memory;
    free(block);
}

/* Each call words its failure afresh. The text may hold anything that the user typed. */
static bool succeeded(int rc, struct fl_error *error)
{
    require(rc == 0 || (rc < 0 && error->text[0]));
    error->text[0] = '\0';
    return rc == 0;
}

/* Returns the text with `edit` made, for the caller to free, or NULL. */
static char *compile(const char *text, const char *edit)
{
    struct fl_recipe recipe = {.output_type = FL_DTYPE_AUTO,
                               .invalid.all_ones = strlen(text) % 5 < 2};
    struct fl_error error = {""};
    if (!succeeded(fl_chain_parse(&recipe.chain, &fl_catalog, text, &error), &error))
        return NULL;

    struct fl_memory memory = {take, give_back};
    struct fl_program *program;
    if (succeeded(fl_program_build(&program, &recipe, (struct fl_shape){21, 13},
                                   strlen(text) % FL_DTYPE_COUNT, &memory, &error),
                  &error))
        fl_program_destroy(program);

    /* Recordings and `status` keep this text, so it has to read as it stands. */
    struct fl_chain again;
    if (strlen(recipe.chain.text) <= FL_MAX_CHAIN_BYTES) {
        require(fl_chain_parse(&again, &fl_catalog, recipe.chain.text, &error) == 0);
        require(again.count == recipe.chain.count && strcmp(again.text, recipe.chain.text) == 0);
        fl_chain_free(&again);
    }

    char *edited = strdup(recipe.chain.text);
    if (!edit || !succeeded(fl_chain_set(&recipe.chain, &edited, edit, &error), &error)) {
        free(edited);
        edited = NULL;
    }
    fl_chain_free(&recipe.chain);
    return edited;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_string("", data, size), *edit = strchr(text, '\n');
    if (edit)
        *edit++ = '\0';
    char *edited = compile(text, edit);
    if (edited)
        free(compile(edited, NULL));
    free(edited);
    free(text);
    return 0;
}
