/* Backups: a byte that picks a command, and a file to restore before running it. No mutation gets past a seal, so here
 * the store's cipher copies its input and checks nothing, which lays open the frames and the records in them. */
#include "site.h"

enum { TAG_SIZE = 16 };

static bool is_transparent;

WRAP(int, crypto_aead_xchacha20poly1305_ietf_encrypt,
     (uint8_t * out, unsigned long long *out_len, const uint8_t *data, unsigned long long len, const uint8_t *aad,
      unsigned long long aad_len, const uint8_t *unused, const uint8_t *nonce, const uint8_t *key))
{
    if (!is_transparent) {
        return real_crypto_aead_xchacha20poly1305_ietf_encrypt(out, out_len, data, len, aad, aad_len, unused, nonce,
                                                               key);
    }
    kr_span_copy(out, kr_span_of(data, len));
    memset(out + len, 0, TAG_SIZE);
    return 0;
}

WRAP(int, crypto_aead_xchacha20poly1305_ietf_decrypt_detached,
     (uint8_t * out, uint8_t *unused, const uint8_t *data, unsigned long long len, const uint8_t *tag,
      const uint8_t *aad, unsigned long long aad_len, const uint8_t *nonce, const uint8_t *key))
{
    if (!is_transparent) {
        return real_crypto_aead_xchacha20poly1305_ietf_decrypt_detached(out, unused, data, len, tag, aad, aad_len,
                                                                        nonce, key);
    }
    kr_span_copy(out, kr_span_of(data, len));
    return 0;
}

static const char *const commands[] = {"store.verify", "status", "client.list", "token.list", "audit.query"};

static void open_site(void)
{
    is_transparent = true;
    site_open((const fuzz_sample[]){fuzz_fixtures[0], {0}});
}

static bool run(kr_span input)
{
    kr_path backup = site_path("input"), dir = site_path("restored");
    uint8_t command = 0;
    (void)kr_read_u8(&input, &command);
    MUST(kr_file_write(backup.text, 0600, true, input));
    kr_options *options = FUZZ_OPTIONS("backup", backup.text, "root_key", site_path("server/root.key").text);
    bool accepted = fuzz_accepted(site_admin(dir.text, "restore", options, NULL));
    if (accepted) {
        accepted =
            fuzz_accepted(site_admin(dir.text, commands[command % KR_COUNT(commands)], FUZZ_OPTIONS(NULL), NULL));
    } else if (strstr(kr_last_error(), backup.text) != NULL) { /* The file is at fault, not a record in it. */
        REQUIRE(!kr_file_exists(site_path("restored/store.db").text));
    }
    site_remove(dir.text);
    return accepted;
}

/* Changes a few bytes and keeps the file's length, and so those of its frames. */
static bool mutate(kr_span input, uint64_t *random, kr_builder *out)
{
    enum { WINDOW = 8 };
    kr_add_span(out, input);
    if (out->len > WINDOW) {
        (void)fuzz_mutate_bytes(out->data + fuzz_below(random, out->len - WINDOW), WINDOW, WINDOW);
    }
    return out->len > WINDOW;
}

static void seeds(void)
{
    kr_buf *backup = NULL;
    MUST(site_admin(site.dir.text, "backup", FUZZ_OPTIONS("out", site_path("seed").text), NULL));
    MUST(kr_file_read(site_path("seed").text, 1 << 20, &backup));
    for (size_t i = 0; i < KR_COUNT(commands); i++) {
        fuzz_seed_with((uint8_t)i, kr_buf_span(backup));
    }
    kr_buf_free(backup);
}

const fuzz_target fuzz_backups = {"backups", open_site, seeds, run, mutate};
