/* The rounds on one state. The including file defines KR_TARGET. */

typedef uint64_t lane;

KR_TARGET KR_INLINE lane rotate(lane x, int bits)
{
    return x << bits | x >> (64 - bits);
}

#include "providers/native/keccak/rounds.h"
