/* Everything that the Rust side calls in the host library. */
#include <sgx_urts.h>
#include <sgx_uswitchless.h>

#include "baseline_u.h"

/* Adds `change` to the number of threads that are creating or destroying an enclave. */
void baseline_allow_polling(int change);
