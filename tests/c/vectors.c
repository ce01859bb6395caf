#include "vectors.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/encoding.h"

const char *test_shared_path(const char *relative)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", KR_SHARED_DIR, relative);
    if (access(path, R_OK) != 0) {
        print_message("skipped: the public test data %s is absent\n", path);
        skip();
    }
    return path;
}

void test_each_vector(const char *file, void (*run)(const test_vector *vector, void *context), void *context)
{
    char relative[256], *line = NULL;
    (void)snprintf(relative, sizeof relative, "vectors/%s", file);
    FILE *stream = fopen(test_shared_path(relative), "r");
    KR_EXPECT(stream != NULL, file);
    kr_arena arena = {0};
    size_t capacity = 0, count = 0;
    for (ssize_t len; (len = getline(&line, &capacity, stream)) > 0; count++) {
        test_vector vector = {.arena = &arena, .id = file};
        KR_EXPECT_OK(kr_json_parse(&arena, kr_span_of(line, (size_t)len), 8, &vector.json));
        const kr_json *valid = kr_json_get(vector.json, "valid");
        vector.id = vector_text(&vector, "id");
        vector.alg = vector_text(&vector, "alg");
        vector.op = vector_text(&vector, "op");
        vector.valid = valid == NULL || valid->boolean;
        run(&vector, context);
        kr_arena_reset(&arena);
    }
    kr_arena_release(&arena);
    free(line);
    (void)fclose(stream);
    KR_EXPECT(count > 0, file);
}

const char *vector_text(const test_vector *vector, const char *field)
{
    kr_span text;
    KR_EXPECT(kr_json_get_text(vector->json, field, &text), field);
    return (const char *)kr_arena_copy(vector->arena, text).data;
}

kr_span vector_bytes(const test_vector *vector, const char *field)
{
    kr_span hex = kr_span_text(vector_text(vector, field));
    uint8_t *bytes = kr_arena_alloc(vector->arena, hex.len / 2);
    KR_EXPECT(bytes != NULL && kr_hex_decode(hex, bytes), vector->id);
    return (kr_span){bytes, hex.len / 2};
}

int64_t vector_int(const test_vector *vector, const char *field)
{
    int64_t value = 0;
    KR_EXPECT(kr_json_get_int(vector->json, field, &value), field);
    return value;
}

bool vector_has(const test_vector *vector, const char *field)
{
    return kr_json_get(vector->json, field) != NULL;
}
