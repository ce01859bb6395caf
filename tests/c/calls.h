/* The ABI's calls in a form that suits tables of cases. Whatever they return lasts until test_release, which a test
 * calls between cases, or leaves to TEST_TEARDOWN. */
#ifndef KR_TESTS_CALLS_H
#define KR_TESTS_CALLS_H

#include "model/algorithm.h"
#include "support.h"

void test_release(void);
int test_release_all(void **state);
#define TEST_TEARDOWN test_release_all

/* Options from pairs of name and value, and more of them added to `options`, which may be NULL. */
#define WITH(...) test_keep_options(TEST_OPTIONS(__VA_ARGS__))
kr_options *test_keep_options(kr_options *options);
kr_options *with_bytes(kr_options *options, const char *name, kr_span value);
kr_options *with_size(kr_options *options, const char *name, size_t value);

/* Room that may be written; a changed copy; two spans joined; seeded bytes; and bytes from hexadecimal. */
uint8_t *test_room(size_t len);
kr_span test_flip(kr_span bytes, size_t bit);
kr_span test_join(kr_span first, kr_span second);
kr_span test_bytes(uint64_t *seed, size_t len);
kr_span test_hex(const char *hex);

kr_provider *test_open(const char *uri, const kr_options *options);

/* Steps through the providers in memory that offer an algorithm, with `native` once for each path of its kernels. They
 * have the policy "legacy". Start with {0}; it is a failure if none does. */
typedef struct {
    kr_provider *provider;
    const char *name;
    size_t next, found;
} test_offer;
bool test_next_offer(const char *algorithm, test_offer *offer);
#define KR_FOR_EACH_OFFER(offer, algorithm) for (test_offer offer = {0}; test_next_offer(algorithm, &(offer));)

/* These fail the test unless the call succeeds. */
kr_key *test_keep(kr_status status, kr_key **key);
#define MADE(call, ...) test_keep(call(__VA_ARGS__, &test_made), &test_made)
extern _Thread_local kr_key *test_made;
kr_key *test_import(kr_provider *provider, const char *algorithm, const char *format, kr_span data,
                    kr_options *options);
kr_span test_export(const kr_key *key, const char *format);
kr_span test_export_private(const kr_key *key, const char *format);

/* The same key on another provider. */
kr_key *test_copy(const kr_key *key, kr_provider *to, const kr_options *options);

/* Each of these gives the call exactly the room that kr_output_size asks for, and checks that a failure leaves no
 * output. With a `nonce` whose `data` is not NULL, or an unauthenticated mode, they use the calls that take one. */
typedef struct {
    kr_status status;
    kr_span bytes;
} test_result;
test_result test_encrypt(const kr_key *key, kr_span nonce, kr_span data, kr_span aad, const kr_options *options);
test_result test_decrypt(const kr_key *key, kr_span nonce, kr_span data, kr_span aad, const kr_options *options);
test_result test_sign(const kr_key *key, kr_span data, const kr_options *options);
kr_status test_verify(const kr_key *key, kr_span data, kr_span signature, const kr_options *options);

#define NONE ((kr_span){0})

static inline bool test_gives(test_result result, kr_span expected)
{
    return result.status == KR_OK && kr_span_equal(result.bytes, expected);
}

/* The bytes of a call that must succeed. */
static inline kr_span test_must(test_result result)
{
    KR_EXPECT_OK(result.status);
    return result.bytes;
}

#endif
