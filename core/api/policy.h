/* What may compute. Policy never stops a key from being held or exported. */
#ifndef KR_API_POLICY_H
#define KR_API_POLICY_H

#include "model/provider.h"

KR_MUST_USE kr_status kr_policy_read(const kr_options *options, kr_policy *policy);

bool kr_policy_allows_backend(kr_policy policy, const kr_backend *backend);

/* Each gives KR_ERR_POLICY, with the setting that would allow it. */
KR_MUST_USE kr_status kr_policy_check_algorithm(const kr_provider *provider, const kr_backend *backend,
                                                const kr_algorithm *algorithm);
KR_MUST_USE kr_status kr_policy_check_key(const kr_key *key);
KR_MUST_USE kr_status kr_policy_check_decrypt(const kr_key *key);

#endif
