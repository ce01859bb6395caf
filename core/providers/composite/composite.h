/* The provider whose schemes are built from other keys' operations. */
#ifndef KR_PROVIDERS_COMPOSITE_COMPOSITE_H
#define KR_PROVIDERS_COMPOSITE_COMPOSITE_H

#include "model/provider.h"

extern const kr_backend kr_composite_backend;

#endif
