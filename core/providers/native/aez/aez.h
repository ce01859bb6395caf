/* AEZ v5 (Hoang, Krovetz and Rogaway, 2017). Names of blocks are those of the specification. */
#ifndef KR_PROVIDERS_NATIVE_AEZ_AEZ_H
#define KR_PROVIDERS_NATIVE_AEZ_AEZ_H

#include "base/cpu.h"
#include "providers/native/aes/bitsliced.h"

enum { KR_AEZ_KEY = 48, KR_AEZ_MAX_TAU = 1024 };

typedef struct {
    const struct kr_aez_kernel *kernel;
    kr_block ijl[3];         /* The subkeys I, J and L. */
    kr_block l_times[8];     /* 1, 2, ... 7 and 0 times L: the order in which a group of blocks needs them. */
    kr_sliced ijl_sliced[3]; /* For the portable kernel. */
} kr_aez;

/* All that a message is bound to. `tau`, the bytes that encryption adds, is at most KR_AEZ_MAX_TAU. */
typedef struct {
    size_t tau;
    kr_span nonce;
    const kr_span *ad;
    size_t ad_count;
} kr_aez_tweak;

/* `key` has been through key extraction. */
void kr_aez_init(kr_aez *aez, kr_cpu cpu, const uint8_t key[KR_AEZ_KEY]);

void kr_aez_encrypt(const kr_aez *aez, const kr_aez_tweak *tweak, kr_span plaintext, uint8_t *out);

/* `ciphertext` has at least `tau` bytes, and `out` takes that many fewer. A failure wipes `out`. */
KR_MUST_USE bool kr_aez_decrypt(const kr_aez *aez, const kr_aez_tweak *tweak, kr_span ciphertext, uint8_t *out);

#endif
