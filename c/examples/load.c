// Decodes every tensor of an archive from a stranger, floats as f32, and prints its config.json.
//
//     cc load.c $(pkg-config --cflags --libs dusq) -o load
//     ./load model.dusq [base.dusq]

#include <dusq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What this program is prepared to hold. Each is checked before anything is decoded.
static const dusq_limits LIMITS = {.decoded_bytes = 4ULL << 30, .tensors = 100000};

// Text from an archive must not reach a terminal as it is.
static void print_text(const char *text, size_t len) {
    for (size_t at = 0; at < len; at++) {
        putchar((text[at] >= ' ' && text[at] <= '~') || text[at] == '\n' ? text[at] : '?');
    }
}

static int print_bytes(void *context, const uint8_t *bytes, size_t len) {
    (void)context;
    print_text((const char *)bytes, len);
    return 0;
}

static dusq_status load_tensor(const dusq_archive *archive, const dusq_tensor *tensor) {
    size_t len = tensor->is_float ? tensor->elements * sizeof(float) : tensor->size;
    void *values = malloc(len);
    // If there was no memory, this reports the null pointer.
    dusq_status status =
        dusq_decode(archive, tensor, tensor->is_float ? "F32" : tensor->dtype, values, len);
    if (status == DUSQ_OK) {
        print_text(tensor->name.chars, tensor->name.len);
        printf(": %llu of %s", (unsigned long long)tensor->elements, tensor->dtype);
        if (tensor->is_float && len > 0) printf(", the first %g", *(float *)values);
        putchar('\n');
    }
    free(values);
    return status;
}

static dusq_status load(dusq_archive *archive, const char *base_path) {
    dusq_status status;
    if (dusq_base_name(archive) && base_path) {
        dusq_archive *base;
        if ((status = dusq_open(base_path, &LIMITS, &base))) return status;
        if ((status = dusq_set_base(archive, base))) return status;
    }

    const dusq_tensor *tensors;
    size_t count;
    if ((status = dusq_tensors(archive, &tensors, &count))) return status;
    for (size_t at = 0; at < count; at++) {
        if ((status = load_tensor(archive, &tensors[at]))) return status;
    }

    const dusq_file *files;
    if ((status = dusq_files(archive, &files, &count))) return status;
    for (size_t at = 0; at < count; at++) {
        if (strcmp(files[at].path.chars, "config.json") == 0) {
            return dusq_restore(archive, "config.json", print_bytes, NULL);
        }
    }
    return DUSQ_OK;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: load ARCHIVE [BASE]\n", stderr);
        return 2;
    }
    dusq_archive *archive;
    dusq_status status = dusq_open(argv[1], &LIMITS, &archive);
    if (status == DUSQ_OK) status = load(archive, argv[2]);
    if (status != DUSQ_OK) fprintf(stderr, "error: %s\n", dusq_error());
    dusq_close(archive);
    return status != DUSQ_OK;
}
