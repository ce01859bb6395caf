/* The KEM. An encapsulation is mode | tag | list(c) | list(E | F), less the parts that its mode lacks. */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_KEM_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_KEM_H

#include "providers/composite/covercrypt/key.h"
#include "providers/composite/covercrypt/policy.h"

/* The public parts that a policy encrypts to. */
typedef struct {
    kr_cc_secret *parts[KR_CC_MOST_CLAUSES];
    size_t count;
    kr_cc_mode mode;
} kr_cc_targets;

KR_MUST_USE kr_status kr_cc_find_targets(const kr_cc_key *public, kr_span policy, kr_cc_targets *out);
size_t kr_cc_encapsulation_len(const kr_cc_targets *targets);

/* Shuffles `targets`, and adds the encapsulation to `out`. */
KR_MUST_USE kr_status kr_cc_encapsulate(const kr_cc_key *public, kr_cc_targets *targets, kr_builder *out,
                                        uint8_t secret[KR_CC_ELEMENT]);

typedef struct {
    kr_span whole;
    kr_cc_mode mode;
    kr_span tag, traces; /* c0 | c1, or empty. */
    kr_span entries;
    size_t count;
} kr_cc_encapsulation;

bool kr_cc_read_encapsulation(kr_span *reader, kr_cc_encapsulation *out);

/* With a user key or a master key. A lack of access and an alteration are the same KR_ERR_AUTH. */
KR_MUST_USE kr_status kr_cc_decapsulate(const kr_cc_key *key, const kr_cc_encapsulation *encapsulation,
                                        uint8_t secret[KR_CC_ELEMENT]);

#define kr_cc_fail_decrypt() \
    kr_fail(KR_ERR_AUTH, "decryption failed: no access, wrong associated data, or altered ciphertext or key")

#endif
