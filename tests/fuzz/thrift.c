/* An input may ask for seconds of honest work. While fuzzing it is refused, so that the time goes to parsers. */
#include "base/text.h"
#include "formats/password.h"
#include "fuzz.h"

enum { MOST_ITERATIONS = 32, MOST_ARGON2_KIB = 64, LONGEST_STRUCTURE = 64 };

#define refuse() kr_fail(KR_ERR_LIMIT, "too slow to fuzz")

static bool exceeds(const kr_options *options, const char *name, uint64_t most)
{
    uint64_t value = 0;
    return !kr_parse_u64(kr_options_bytes(options, name), &value) || value > most;
}

WRAP(kr_status, kr_password_spend, (kr_password * password, uint64_t iterations))
{
    KR_TRY(real_kr_password_spend(password, iterations));
    return iterations <= MOST_ITERATIONS ? KR_OK : refuse();
}

/* Even one round of bcrypt is too slow, so it gives zeros. */
WRAP(void, kr_bcrypt_pbkdf, (kr_span password, kr_span salt, uint32_t rounds, uint8_t *out, size_t len))
{
    REQUIRE(password.data != NULL && salt.data != NULL && rounds > 0 && rounds <= KR_MAX_BCRYPT_ROUNDS && len <= 1024);
    memset(out, 0, len);
}

/* One RSA key is made, for the fixtures. */
WRAP(kr_status, kr_key_generate,
     (kr_provider * provider, const char *algorithm, const kr_options *options, kr_key **out))
{
    static bool made_rsa;
    bool is_rsa = strncmp(algorithm, "RSA", 3) == 0;
    bool is_small_slh_dsa = strncmp(algorithm, "SLH", 3) == 0 && algorithm[strlen(algorithm) - 1] == 's';
    if ((is_rsa && made_rsa) || is_small_slh_dsa || kr_options_bytes(options, "structure").len > LONGEST_STRUCTURE) {
        return refuse();
    }
    made_rsa = made_rsa || is_rsa;
    return real_kr_key_generate(provider, algorithm, options, out);
}

WRAP(kr_status, kr_derive, (const kr_key *key, const char *algorithm, const kr_options *options, kr_key **out))
{
    bool is_argon2 = strcmp(kr_key_algorithm(key), "Argon2id") == 0;
    if ((is_argon2 && exceeds(options, "memory", MOST_ARGON2_KIB)) ||
        (strcmp(kr_key_algorithm(key), "PBKDF2") == 0 && exceeds(options, "iterations", MOST_ITERATIONS))) {
        return refuse();
    }
    return real_kr_derive(key, algorithm, options, out);
}
