/* The policy language:
 *
 *   policy = term { "||" term }      term = factor { "&&" factor }
 *   factor = dimension "::" attribute | "(" policy ")" | "*"
 */
#ifndef KR_PROVIDERS_COMPOSITE_COVERCRYPT_POLICY_H
#define KR_PROVIDERS_COMPOSITE_COVERCRYPT_POLICY_H

#include "providers/composite/covercrypt/structure.h"

enum { KR_CC_MOST_CLAUSES = 256, KR_CC_DEEPEST_NESTING = 16, KR_CC_LONGEST_POLICY = 64 << 10 };

/* A policy as an OR of distinct AND-clauses, each of which is a right. */
typedef struct {
    kr_cc_right clauses[KR_CC_MOST_CLAUSES];
    size_t count;
} kr_cc_policy;

KR_MUST_USE kr_status kr_cc_policy_parse(const kr_cc_structure *structure, kr_span text, kr_cc_policy *out);

/* Whether a user key with this policy holds the right. */
bool kr_cc_policy_covers(const kr_cc_structure *structure, const kr_cc_policy *policy, kr_cc_right right);

#endif
