#include "clients/lib/ends.h"

bool fl_ends_is_repeated(const struct fl_ends *ends, const struct fl_client_message *message)
{
    const bool is_new = ends->started && message->result.seq > ends->next - ends->is_open;
    return message->again && !is_new;
}

bool fl_ends_has_missed(const struct fl_ends *ends, const struct fl_client_message *message)
{
    return ends->started && ends->is_open && message->first_seq >= ends->next;
}

int fl_ends_synthesize(const struct fl_ends *ends, const struct fl_client_message *message,
                       struct fl_client_message *end)
{
    const struct fl_header header = {
        .kind = FL_MESSAGE_END, .series = ends->series, .results = {message->first_seq, true}};
    struct fl_text text = fl_text_over(end->text, sizeof end->text);
    (void)fl_header_open(&text, &header); /* cannot refuse a name that it has parsed */
    fl_text_add(&text, "}");
    end->length = text.length;
    return fl_message_decode(end);
}

void fl_ends_note(struct fl_ends *ends, const struct fl_client_message *message)
{
    const struct fluorod_result *result = &message->result;
    ends->started = result->seq >= 0 && result->seq < INT64_MAX;
    ends->is_open = result->pixels;
    ends->next = ends->started ? result->seq + ends->is_open : 0;
    ends->series = message->header.series;
}
