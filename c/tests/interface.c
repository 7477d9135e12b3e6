// What the examples leave out. It runs in the folder of the kept archives.

#undef NDEBUG
#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <dusq.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OK(call) assert((call) == DUSQ_OK)
#define FAILS(call, status, words) assert((call) == (status) && strstr(dusq_error(), words))

typedef struct {
    uint8_t *bytes;
    size_t len;
    atomic_int reads;
    atomic_int is_broken;
    atomic_long delay_ns;
} store;

static store *load(const char *path) {
    store *loaded = calloc(1, sizeof *loaded);
    FILE *file = fopen(path, "rb");
    assert(file && fseek(file, 0, SEEK_END) == 0);
    loaded->len = (size_t)ftell(file);
    loaded->bytes = malloc(loaded->len);
    rewind(file);
    assert(fread(loaded->bytes, 1, loaded->len, file) == loaded->len && fclose(file) == 0);
    return loaded;
}

static void unload(store *loaded) {
    free(loaded->bytes);
    free(loaded);
}

static int read_store(void *context, uint64_t offset, uint8_t *out, size_t len) {
    store *from = context;
    from->reads++;
    nanosleep(&(struct timespec){.tv_nsec = from->delay_ns}, NULL);
    memcpy(out, from->bytes + offset, len);
    return from->is_broken ? 7 : 0;
}

static int append(void *context, const uint8_t *bytes, size_t len) {
    store *to = context;
    to->bytes = realloc(to->bytes, to->len + len);
    memcpy(to->bytes + to->len, bytes, len);
    to->len += len;
    return to->is_broken;
}

static const dusq_tensor *first_tensor(const dusq_archive *archive) {
    const dusq_tensor *tensors;
    size_t count;
    OK(dusq_tensors(archive, &tensors, &count));
    assert(count > 0);
    return tensors;
}

static void every_source_gives_the_same_values(void) {
    store *bytes = load("uniform.dusq");
    dusq_archive *archives[3];
    OK(dusq_open("uniform.dusq", NULL, &archives[0]));
    OK(dusq_open_memory(bytes->bytes, bytes->len, &(dusq_limits){.one_thread = true}, &archives[1]));
    OK(dusq_open_reader(read_store, bytes, bytes->len, NULL, &archives[2]));
    size_t len = first_tensor(archives[0])->elements * sizeof(double);
    uint8_t *expected = malloc(len), *odd = malloc(len + 1);
    OK(dusq_decode(archives[0], first_tensor(archives[0]), "F64", expected, len));
    for (int at = 0; at < 3; at++) {
        const dusq_tensor *tensor = first_tensor(archives[at]);
        size_t row = len / tensor->shape[0];
        memset(odd, at, len + 1);
        OK(dusq_decode_rows(archives[at], tensor, 1, tensor->shape[0], "F64", odd + 1, len - row));
        assert(len > row && memcmp(odd + 1, expected + row, len - row) == 0);
        dusq_close(archives[at]);
    }
    assert(bytes->reads == 2);
    free(expected), free(odd), unload(bytes);
}

static void files_and_metadata_are_listed_and_restored(void) {
    dusq_archive *archive;
    const dusq_file *files;
    const dusq_note *notes;
    const dusq_tensor *tensor;
    size_t count;
    OK(dusq_open("safetensors-lossless.dusq", NULL, &archive));
    OK(dusq_metadata(archive, &notes, &count));
    assert(count == 1 && !strcmp(notes->key.chars, "format") && !strcmp(notes->value.chars, "pt"));
    OK(dusq_files(archive, &files, &count));
    OK(dusq_find(archive, files->path.chars, "a.ids", &tensor));
    assert(count == 1 && !strcmp(tensor->dtype, "I64") && tensor->rank == 1 && tensor->size == 16);

    store written = {0};
    int64_t ids[2];
    OK(dusq_restore(archive, files->path.chars, append, &written));
    OK(dusq_decode(archive, tensor, "I64", ids, sizeof ids));
    assert(written.len == files->size && !memcmp(written.bytes + written.len - 16, ids, 16));
    written.is_broken = 3;
    FAILS(dusq_restore(archive, files->path.chars, append, &written), DUSQ_IO, "returned 3");
    free(written.bytes);
    dusq_close(archive);
}

static void a_base_is_an_archive_or_tensors_in_memory(void) {
    dusq_archive *delta, *base;
    float base_values[240], first[280], second[280];
    OK(dusq_open("delta-dual.dusq", NULL, &delta));
    OK(dusq_open("base.dusq", NULL, &base));
    assert(!strcmp(dusq_base_name(delta), "base.dusq") && !dusq_base_name(base));
    const dusq_tensor *tensor = first_tensor(delta);
    FAILS(dusq_decode(delta, tensor, "F32", first, sizeof first), DUSQ_BASE, "needs its base");
    OK(dusq_decode(base, first_tensor(base), "F32", base_values, sizeof base_values));
    OK(dusq_set_base(delta, base));
    OK(dusq_decode(delta, tensor, "F32", first, sizeof first));

    dusq_base_tensor held = {"", "F32", (uint64_t[]){12, 20}, 2, base_values, sizeof base_values};
    OK(dusq_set_base_tensors(delta, &held, 1));
    OK(dusq_decode(delta, tensor, "F32", second, sizeof second));
    assert(memcmp(first, second, sizeof first) == 0);
    base_values[5] += 1;
    OK(dusq_set_base_tensors(delta, &held, 1));
    FAILS(dusq_decode(delta, tensor, "F32", second, sizeof second), DUSQ_BASE, "wrong base");
    dusq_close(delta);
}

static void mistakes_are_statuses(void) {
    store *bytes = load("base.dusq");
    dusq_archive *archive = (dusq_archive *)bytes;
    const dusq_tensor *found;
    float values[240];
    FAILS(dusq_open("absent", NULL, &archive), DUSQ_IO, "absent");
    assert(!archive);
    FAILS(dusq_open(NULL, NULL, &archive), DUSQ_INVALID_ARGUMENT, "null");
    FAILS(dusq_open_reader(NULL, NULL, 99, NULL, &archive), DUSQ_INVALID_ARGUMENT, "null");
    FAILS(dusq_open_reader(read_store, bytes, 99, NULL, NULL), DUSQ_INVALID_ARGUMENT, "null");
    FAILS(dusq_open_memory(NULL, 0, NULL, &archive), DUSQ_DAMAGED, "not a dusq archive");
    FAILS(dusq_open("base.dusq", &(dusq_limits){.decoded_bytes = 9}, &archive), DUSQ_LIMIT, "is 9");

    OK(dusq_open_reader(read_store, bytes, bytes->len, NULL, &archive));
    const dusq_tensor *tensor = first_tensor(archive);
    FAILS(dusq_find(archive, NULL, "absent", &found), DUSQ_NOT_FOUND, "absent");
    FAILS(dusq_decode(archive, tensor, "F32", values, 8), DUSQ_INVALID_ARGUMENT, "buffer of 8");
    FAILS(dusq_decode(archive, tensor, "F32", NULL, 960), DUSQ_INVALID_ARGUMENT, "null");
    FAILS(dusq_decode(archive, tensor, "F31", values, 960), DUSQ_INVALID_ARGUMENT, "F31");
    FAILS(dusq_decode_rows(archive, tensor, 12, 13, "F32", values, 80), DUSQ_INVALID_ARGUMENT, "12");
    bytes->is_broken = 1;
    FAILS(dusq_decode(archive, tensor, "F32", values, 960), DUSQ_IO, "returned 7");
    dusq_close(archive), dusq_close(NULL), unload(bytes);
}

// Otherwise the sanitizer sees the reader use the store after it is freed.
static void closing_waits_for_reads_ahead(void) {
    store *bytes = load("base.dusq");
    dusq_archive *archive;
    OK(dusq_open_reader(read_store, bytes, bytes->len, NULL, &archive));
    bytes->delay_ns = 100000000;
    OK(dusq_prefetch(archive));
    while (bytes->reads < 2) {
    }
    dusq_close(archive), unload(bytes);
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
}

int main(void) {
    every_source_gives_the_same_values();
    files_and_metadata_are_listed_and_restored();
    a_base_is_an_archive_or_tensors_in_memory();
    mistakes_are_statuses();
    closing_waits_for_reads_ahead();
}
