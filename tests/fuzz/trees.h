/* KMIP item trees for the targets: a short notation, a stock of requests, and mutations that keep a tree well formed.
 */
#ifndef KR_TESTS_FUZZ_TREES_H
#define KR_TESTS_FUZZ_TREES_H

#include "fuzz.h"
#include "kmip/codec.h"

/* Adds the items of a text such as "Name{NameValue:'a' NameType:URI} Data:#00ff" to `parent`. A value is 'text', #hex,
 * ##hex for a BigInteger, true, false, the name of an enumeration's value, or a number: an Integer unless L, D, I or X
 * follows, for LongInteger, DateTime, Interval or DateTimeExtended. The tree borrows from `text`. */
void fuzz_put_notation(kr_arena *arena, kr_item *parent, const char *text);

/* A RequestMessage from "Operation{payload}", or from several for a batch. Other items go in the header. */
kr_item *fuzz_request(kr_arena *arena, kr_kmip_version version, const char *text);

typedef struct {
    kr_kmip_version version;
    const char *text;
} fuzz_sample;

/* Each list ends with {0}. The fixtures make the objects that the samples use, and any sample succeeds after them. */
extern const fuzz_sample fuzz_fixtures[], fuzz_samples[];

/* Changes one item of an encoded tree, or adds or removes one. False if `input` does not decode. */
bool fuzz_mutate_tree(kr_form form, kr_span input, uint64_t *random, kr_builder *out);

#endif
