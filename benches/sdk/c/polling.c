/*
 * Intel's switchless library keeps a thread for each enclave that polls every 50 microseconds, to
 * wake the workers of switchless ocalls. The baselines make none, and that thread would interrupt
 * every other contestant. So the library's `usleep` is linked to this one, which returns only while
 * an enclave is being created or destroyed.
 */
#include <pthread.h>
#include <unistd.h>

#include "host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int allowed;

void baseline_allow_polling(int change) {
    pthread_mutex_lock(&lock);
    allowed += change;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

int __real_usleep(useconds_t time);

int __wrap_usleep(useconds_t time) {
    pthread_mutex_lock(&lock);
    while (allowed == 0) {
        pthread_cond_wait(&changed, &lock);
    }
    pthread_mutex_unlock(&lock);
    return __real_usleep(time);
}
