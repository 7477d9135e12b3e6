// The C interface's part of run.sh.

#include <dusq.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static void check(dusq_status status) {
    if (status == DUSQ_OK) return;
    fprintf(stderr, "%s\n", dusq_error());
    exit(1);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void decode(const void *bytes, size_t len) {
    static float *out;
    static size_t room;
    dusq_archive *archive;
    const dusq_tensor *tensors;
    size_t count;
    check(dusq_open_memory(bytes, len, &(dusq_limits){.one_thread = true}, &archive));
    check(dusq_tensors(archive, &tensors, &count));
    for (const dusq_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        size_t size = tensor->elements * sizeof(float);
        if (size > room) out = realloc(out, room = size);
        if (tensor->is_float) check(dusq_decode(archive, tensor, "F32", out, size));
    }
    dusq_close(archive);
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file || fseek(file, 0, SEEK_END)) return 2;
    size_t len = ftell(file);
    const void *bytes = mmap(NULL, len, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    double started = milliseconds(), fastest = 1e9;
    for (int runs = 0; runs < 3 || milliseconds() - started < 500; runs++) {
        double before = milliseconds();
        decode(bytes, len);
        double taken = milliseconds() - before;
        if (taken < fastest) fastest = taken;
    }
    printf("%.3f\n", fastest);
}
