/* Keeps a team of GNU OpenMP threads of its own size, as OpenCV does when it is built on OpenMP. */
#include <stdlib.h>

int resize(void) {
    int done = 0, team = getenv("OMP_NUM_THREADS") ? atoi(getenv("OMP_NUM_THREADS")) : 3;
#pragma omp parallel num_threads(team)
#pragma omp atomic
    done++;
    return done;
}
