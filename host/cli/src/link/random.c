/* What version 0.2 of the `getrandom` crate, and C code, ask the C library for. The bytes come from
 * the CPU's RDRAND, through the SDK, so the host neither sees nor chooses them.
 *
 * The functions are weak, so an enclave may bring its own.
 */

#include <errno.h>
#include <sgx_trts.h>
#include <stddef.h>
#include <string.h>

__attribute__((weak)) long getrandom(void *out, size_t len, unsigned flags) {
    (void)flags;
    /* The SDK refuses an empty range. */
    if (len == 0 || sgx_read_rand(out, len) == SGX_SUCCESS) return (long)len;
    errno = EIO;
    return -1;
}

/* With these the crate reports an error. They are glibc's names for what the SDK has. */
__attribute__((weak)) int *__errno_location(void) {
    return &errno;
}

__attribute__((weak)) int __xpg_strerror_r(int error, char *text, size_t len) {
    return strerror_r(error, text, len);
}
