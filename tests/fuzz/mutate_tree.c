/* Mutating bytes seldom keeps TTLV's nested lengths right, and so seldom gets past the decoder. These mutations do. */
#include "trees.h"

enum { MOST_PLACES = 4096, HIGHEST_TAG = 0x180, TRIES = 16 };

typedef struct {
    kr_item *parent, *item;
} place;

typedef struct {
    place at[MOST_PLACES];
    size_t count;
} places;

static void collect(places *all, kr_item *parent)
{
    for (kr_item *child = parent->type == KR_STRUCTURE ? parent->first : NULL; child != NULL; child = child->next) {
        if (all->count < MOST_PLACES) {
            all->at[all->count++] = (place){parent, child};
        }
        collect(all, child);
    }
}

/* The items of all samples, for grafting. */
static const places *stock(void)
{
    static places all;
    static kr_arena arena;
    if (all.count == 0) {
        for (const fuzz_sample *sample = fuzz_samples; sample->text != NULL; sample++) {
            collect(&all, fuzz_request(&arena, sample->version, sample->text));
        }
    }
    return &all;
}

/* One with that tag, if there is any. */
static place pick(const places *all, kr_tag tag, uint64_t *random)
{
    size_t start = fuzz_below(random, all->count);
    for (size_t i = 0; i < all->count; i++) {
        place candidate = all->at[(start + i) % all->count];
        if (candidate.item->tag == tag) {
            return candidate;
        }
    }
    return all->at[start];
}

static int64_t other_number(const kr_item *item, uint64_t *random)
{
    static const int64_t edges[] = {0,   1,   -1,  2,    8,         12,        16,        32,       64,
                                    128, 192, 256, 1024, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    for (size_t i = 0; item->type == KR_ENUMERATION && i < TRIES; i++) {
        uint32_t value = (uint32_t)fuzz_below(random, 64) | (fuzz_below(random, 4) == 0 ? 0x80000000 : 0);
        if (kr_value_find(kr_tag_table(item->tag), value) != NULL) {
            return value;
        }
    }
    uint64_t flipped = (uint64_t)item->number ^ 1U << fuzz_below(random, 32);
    return fuzz_below(random, 2) == 0 ? edges[fuzz_below(random, KR_COUNT(edges))] : (int64_t)flipped;
}

static void change_value(kr_arena *arena, kr_item *item, uint64_t *random)
{
    if (kr_type_has_bytes(item->type)) {
        kr_builder bytes = {0};
        fuzz_add_mutated(&bytes, item->bytes);
        item->bytes = kr_arena_copy(arena, kr_builder_span(&bytes));
        item->bytes.len -= item->type == KR_BIG_INTEGER ? item->bytes.len % 8 : 0;
        kr_builder_release(&bytes);
    } else if (item->type != KR_STRUCTURE) {
        item->number = other_number(item, random);
        item->number &= item->type == KR_BOOLEAN ? 1 : -1;
    }
}

static void overwrite(kr_item *item, kr_item with)
{
    with.next = item->next;
    *item = with;
}

static void change(kr_arena *arena, const places *all, uint64_t *random)
{
    place where = all->at[fuzz_below(random, all->count)];
    kr_item *item = where.item;
    kr_tag any_tag = 0x420000 + (kr_tag)fuzz_below(random, HIGHEST_TAG);
    kr_item_type any_type = (kr_item_type)(1 + fuzz_below(random, KR_DATE_TIME_EXTENDED));
    switch (fuzz_below(random, 12)) {
    case 0:
        kr_item_remove(where.parent, item);
        break;
    case 1:
        kr_item_append(where.parent, kr_put_copy(arena, NULL, item));
        break;
    case 2:
        overwrite(item, (kr_item){.tag = item->tag, .type = any_type});
        break;
    case 3:
        item->tag = any_tag;
        break;
    case 4:
        kr_put_copy(arena, where.parent, &(kr_item){.tag = any_tag, .type = any_type});
        break;
    case 5:
    case 6: /* The value that the field has in some sample. */
        overwrite(item, *kr_put_copy(arena, NULL, pick(stock(), item->tag, random).item));
        break;
    case 7:
    case 8: { /* A field that such a parent has in some sample. */
        const kr_item *field = kr_item_first(pick(stock(), where.parent->tag, random).item);
        while (field != NULL && field->next != NULL && fuzz_below(random, 3) > 0) {
            field = field->next;
        }
        kr_put_copy(arena, where.parent, field);
        break;
    }
    default:
        change_value(arena, item, random);
    }
}

bool fuzz_mutate_tree(kr_form form, kr_span input, uint64_t *random, kr_builder *out)
{
    static places all;
    kr_arena arena = {0};
    kr_item *root = NULL;
    all.count = 0;
    if (kr_item_decode(&arena, form, input, KR_TTLV_DEFAULT_DEPTH, &root) == KR_OK) {
        collect(&all, root);
    }
    if (all.count > 0) {
        change(&arena, &all, random);
        kr_item_encode(out, form, root);
    }
    kr_arena_release(&arena);
    return all.count > 0;
}
