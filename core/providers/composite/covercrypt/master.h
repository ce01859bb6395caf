/* What a master key makes. None of these changes its arguments. */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_MASTER_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_MASTER_H

#include "providers/composite/covercrypt/key.h"
#include "providers/composite/covercrypt/policy.h"

KR_MUST_USE kr_status kr_cc_setup(kr_provider *software, const kr_cc_structure *structure, kr_cc_key **out);

/* Starts as {0}. Rights that `structure` lacks lose their secrets, and its new rights get one. */
typedef struct {
    const kr_cc_structure *structure;
    const kr_cc_policy *rekey; /* The rights that it covers get a fresh secret. */
    const kr_cc_policy *prune; /* The rights that it covers keep only their newest. */
} kr_cc_change;

KR_MUST_USE kr_status kr_cc_apply(const kr_cc_key *master, const kr_cc_change *change, kr_cc_key **out);

KR_MUST_USE kr_status kr_cc_public(const kr_cc_key *master, kr_cc_key **out);

/* Makes a user key, and the master key that records it. */
KR_MUST_USE kr_status kr_cc_issue(const kr_cc_key *master, const kr_cc_policy *policy, kr_cc_key **user,
                                  kr_cc_key **next_master);

/* The same user with the master's newer secrets, and without those that it has dropped. No right is added. */
KR_MUST_USE kr_status kr_cc_refresh(const kr_cc_key *master, const kr_cc_key *user, kr_cc_key **out);

#endif
