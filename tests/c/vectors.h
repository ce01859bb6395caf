/* Known-answer vectors: files of one JSON object a line, read in place from the shared folder. */
#ifndef KR_TESTS_VECTORS_H
#define KR_TESTS_VECTORS_H

#include "base/json.h"
#include "support.h"

typedef struct {
    const kr_json *json;
    kr_arena *arena; /* Lasts for the case. */
    const char *id, *alg, *op;
    bool valid;
} test_vector;

/* The path of a file in the shared folder, valid until the next call. If it is absent, the test is skipped. */
const char *test_shared_path(const char *relative);

/* Calls `run` on each case of a file under vectors/, and fails if there is none. */
void test_each_vector(const char *file, void (*run)(const test_vector *vector, void *context), void *context);

/* These fail the test if the field is absent. */
kr_span vector_bytes(const test_vector *vector, const char *field);
const char *vector_text(const test_vector *vector, const char *field);
int64_t vector_int(const test_vector *vector, const char *field);

bool vector_has(const test_vector *vector, const char *field);

#endif
