#include "providers/native/aes/aes.h"

const kr_aes_kernel *kr_aes_kernel_for(kr_cpu cpu)
{
#if defined(__x86_64__)
    if (kr_cpu_has(cpu, KR_CPU_VAES)) {
        return &kr_aes_vaes;
    }
    if (kr_cpu_has(cpu, KR_CPU_AES)) {
        return kr_cpu_has(cpu, KR_CPU_AVX2) ? &kr_aes_ni_avx : &kr_aes_ni;
    }
#endif
    (void)cpu;
    return &kr_aes_portable;
}

void kr_aes_schedule(kr_span bytes, uint32_t (*sub_word)(uint32_t), kr_block *round_keys)
{
    uint32_t words[4 * (KR_AES_MAX_ROUNDS + 1)], constant = 1;
    size_t key_words = bytes.len / 4, count = 4 * (kr_aes_rounds(bytes.len) + 1);
    memcpy(words, bytes.data, bytes.len);
    for (size_t i = key_words, column = 0; i < count; i++) {
        uint32_t word = le32toh(words[i - 1]);
        if (column == 0) {
            word = sub_word(word >> 8 | word << 24) ^ constant;
            constant = constant == 0x80 ? 0x1b : 2 * constant;
        } else if (column == 4 && key_words == 8) {
            word = sub_word(word);
        }
        words[i] = words[i - key_words] ^ htole32(word);
        column = column + 1 < key_words ? column + 1 : 0;
    }
    memcpy(round_keys, words, count * sizeof words[0]);
    kr_wipe(words, sizeof words);
}
