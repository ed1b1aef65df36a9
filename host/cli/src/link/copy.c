/* Quick copies within the enclave, which the linker puts in place of the SDK's.
 *
 * Those move a byte at a time unless both ends are aligned alike. Any range that is not wholly
 * inside the enclave still goes to them, since they guard against leaks through stale buffers.
 *
 * Nothing here may have a stack canary: copy.rs says why, and checks the compiled code.
 */

#include <sgx_trts.h>
#include <stddef.h>
#include <stdint.h>

void *__real_memcpy(void *to, const void *from, size_t len);
void *__real_memmove(void *to, const void *from, size_t len);
void *__real_memset(void *to, int byte, size_t len);

/* Copies the first and the last `width` bytes, reading both before it writes either. */
#define COPY_ENDS(width)                                                     \
    do {                                                                     \
        typedef struct __attribute__((may_alias)) { char bytes[width]; } part; \
        part first = *(const part *)from;                                    \
        part last = *(const part *)(from + len - (width));                   \
        *(part *)to = first;                                                 \
        *(part *)(to + len - (width)) = last;                                \
    } while (0)

enum { SHORT = 64 };

/* Up to SHORT bytes, for which `rep movsb` is slow to start. The ranges may overlap. */
static inline void copy_short(char *to, const char *from, size_t len) {
    if (len >= 32) COPY_ENDS(32);
    else if (len >= 16) COPY_ENDS(16);
    else if (len >= 8) COPY_ENDS(8);
    else if (len >= 4) COPY_ENDS(4);
    else if (len >= 2) COPY_ENDS(2);
    else if (len == 1) *to = *from;
}

static inline void copy(char *to, const char *from, size_t len) {
    if (len <= SHORT) copy_short(to, from, len);
    else __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(len) : : "memory");
}

/* One check, of the range that spans both. */
static inline int are_inside(const void *to, const void *from, size_t len) {
    uintptr_t a = (uintptr_t)to, b = (uintptr_t)from;
    size_t span;
    return !__builtin_add_overflow(a < b ? b - a : a - b, len, &span) &&
           sgx_is_within_enclave(a < b ? to : from, span);
}

void *__wrap_memcpy(void *to, const void *from, size_t len) {
    if (!are_inside(to, from, len)) return __real_memcpy(to, from, len);
    copy(to, from, len);
    return to;
}

void *__wrap_memmove(void *to, const void *from, size_t len) {
    if (!are_inside(to, from, len)) return __real_memmove(to, from, len);
    char *target = to;
    const char *source = from;
    size_t ahead = (uintptr_t)to - (uintptr_t)from, behind = -ahead;
    if (ahead >= len && behind >= len) {
        copy(target, source, len);
    } else if (ahead < len) {
        for (; len > SHORT; len -= SHORT) copy_short(target + len - SHORT, source + len - SHORT, SHORT);
        copy_short(target, source, len);
    } else {
        for (; len > SHORT; len -= SHORT, target += SHORT, source += SHORT) copy_short(target, source, SHORT);
        copy_short(target, source, len);
    }
    return to;
}

void *__wrap_memset(void *to, int byte, size_t len) {
    if (!sgx_is_within_enclave(to, len)) return __real_memset(to, byte, len);
    if (len <= SHORT) {
        uint64_t word = UINT64_C(0x0101010101010101) * (unsigned char)byte;
        uint64_t pattern[SHORT / 8] = {word, word, word, word, word, word, word, word};
        copy_short(to, (const char *)pattern, len);
    } else {
        void *cursor = to;
        __asm__ volatile("rep stosb" : "+D"(cursor), "+c"(len) : "a"(byte) : "memory");
    }
    return to;
}
