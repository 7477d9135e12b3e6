// The decoder of dusq. `make header` generates this file from the Rust source.
//
// A pointer must be valid for the length that goes with it, and a string must end in a NUL. A null
// pointer is DUSQ_INVALID_ARGUMENT, unless the function says what it means. What an archive lists
// belongs to it, and lasts until it is closed. Any number of threads may share an archive in the
// calls that take it as const.

#ifndef DUSQ_H
#define DUSQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. Unless it is DUSQ_OK, `dusq_error` says why.
typedef enum dusq_status {
  // It succeeded.
  DUSQ_OK,
  // A file or a callback failed.
  DUSQ_IO,
  // The bytes are no archive, or a damaged one.
  DUSQ_DAMAGED,
  // The archive needs a newer dusq.
  DUSQ_UNSUPPORTED,
  // The archive asks for more than the limits allow.
  DUSQ_LIMIT,
  // A delta's base is missing or wrong.
  DUSQ_BASE,
  // No tensor has that name.
  DUSQ_NOT_FOUND,
  // A value is too large for the dtype asked for.
  DUSQ_OVERFLOW,
  // An argument is wrong.
  DUSQ_INVALID_ARGUMENT,
  // A fault in dusq itself.
  DUSQ_INTERNAL,
} dusq_status;

// An open archive.
typedef struct dusq_archive dusq_archive;

// A tensor of a base that the caller has in memory.
typedef struct dusq_base_tensor {
  // Its name in the base.
  const char *name;
  // Such as "BF16".
  const char *dtype;
  // Its dimensions.
  const uint64_t *shape;
  // How many there are.
  size_t rank;
  // Little-endian, in row-major order. They must stay as they are until the archive is closed.
  const void *values;
  // Their size in bytes.
  size_t len;
} dusq_base_tensor;

// Untrusted text from an archive. A NUL follows it, and it may hold others.
typedef struct dusq_text {
  // UTF-8.
  const char *chars;
  // In bytes, without the last NUL.
  size_t len;
} dusq_text;

// A tensor. Its values are in row-major order, and a row is one index of its first dimension.
typedef struct dusq_tensor {
  // Its name, which another file's tensor may share.
  struct dusq_text name;
  // The path of its file.
  struct dusq_text file;
  // The type that it had, as safetensors names it: "F32", "BF16", "I64" and so on.
  const char *dtype;
  // Its dimensions.
  const uint64_t *shape;
  // How many there are; 0 for a scalar.
  size_t rank;
  // Their product.
  uint64_t elements;
  // Its size in bytes, in that type.
  uint64_t size;
  // Whether it can be decoded as any of "F32", "F16", "BF16" and "F64".
  bool is_float;
  // Whether it is the transpose of a NumPy array that was saved in Fortran order.
  bool is_transposed;
} dusq_tensor;

// Takes all `len` bytes and returns 0, or else any other number. It runs on the thread that called
// `dusq_restore`, and must not throw or `longjmp`.
typedef int (*dusq_write_fn)(void *context, const uint8_t *bytes, size_t len);

// A file that can be restored: weights, or a side file such as `config.json`.
typedef struct dusq_file {
  // Relative, and checked to stay inside any folder that it is joined to.
  struct dusq_text path;
  // In bytes, or UINT64_MAX for an `.npz` that is zipped anew as it is written.
  uint64_t size;
} dusq_file;

// An entry of a safetensors file's `__metadata__`.
typedef struct dusq_note {
  // Its key.
  struct dusq_text key;
  // Its value.
  struct dusq_text value;
} dusq_note;

// Bounds on what an archive may claim, which are checked when it is opened, and on the threads that
// it may use. 0 stands for the default.
typedef struct dusq_limits {
  // Bytes in all tensors and files, decoded; by default, 4 TiB.
  uint64_t decoded_bytes;
  // Tensors, headers and side files; by default, 4,194,304.
  uint64_t tensors;
  // Bytes in the index; by default, 256 MiB.
  uint64_t index_bytes;
  // Decode on the calling thread alone, as the child of a `fork` must. By default, on all cores.
  bool one_thread;
} dusq_limits;

// Fills all `len` bytes of `out` from `offset`, and returns 0, or else any other number. Any thread
// may call it, several at once, until the archive is closed. It must not throw or `longjmp`.
typedef int (*dusq_read_fn)(void *context, uint64_t offset, uint8_t *out, size_t len);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// If the archive is a delta, the file name that its base had, which is untrusted. Otherwise null.
const char *dusq_base_name(const struct dusq_archive *archive);

// Gives a delta its base, which must have its own base already if it is a delta too. This takes
// `base` over even if it fails, so do not use or close it afterwards. Each chunk is checked against
// the base as it is decoded.
enum dusq_status dusq_set_base(struct dusq_archive *archive, struct dusq_archive *base);

// Gives a delta its base as tensors, such as those of a safetensors file that is mapped already.
enum dusq_status dusq_set_base_tensors(struct dusq_archive *archive,
                                       const struct dusq_base_tensor *tensors,
                                       size_t count);

// Decodes a tensor into `out`, which may have any alignment and must have exactly `len` bytes for
// it. A float tensor can be had as "F32", "F16", "BF16" or "F64", and any other in its own `dtype`.
// After a failure, `out` may hold anything.
enum dusq_status dusq_decode(const struct dusq_archive *archive,
                             const struct dusq_tensor *tensor,
                             const char *dtype,
                             void *out,
                             size_t len);

// The same for the rows from `first` up to `end`, reading only the chunks that hold them.
enum dusq_status dusq_decode_rows(const struct dusq_archive *archive,
                                  const struct dusq_tensor *tensor,
                                  uint64_t first,
                                  uint64_t end,
                                  const char *dtype,
                                  void *out,
                                  size_t len);

// Hands the bytes of the file at `path` to `write`, in order.
enum dusq_status dusq_restore(const struct dusq_archive *archive,
                              const char *path,
                              dusq_write_fn write,
                              void *context);

// Lists the tensors, in the order of their files.
enum dusq_status dusq_tensors(const struct dusq_archive *archive,
                              const struct dusq_tensor **tensors,
                              size_t *count);

// Finds a listed tensor by name. `file` may be null, unless several files have that name.
enum dusq_status dusq_find(const struct dusq_archive *archive,
                           const char *file,
                           const char *name,
                           const struct dusq_tensor **tensor);

// Lists the files that `dusq_restore` writes.
enum dusq_status dusq_files(const struct dusq_archive *archive,
                            const struct dusq_file **files,
                            size_t *count);

// Lists the `__metadata__` of its safetensors files.
enum dusq_status dusq_metadata(const struct dusq_archive *archive,
                               const struct dusq_note **notes,
                               size_t *count);

// Opens a file, of which only the index is read now. `limits` may be null. Each of the three ways
// to open sets `*archive`, to null if it fails.
enum dusq_status dusq_open(const char *path,
                           const struct dusq_limits *limits,
                           struct dusq_archive **archive);

// Opens bytes in memory, which must stay as they are until the archive is closed.
enum dusq_status dusq_open_memory(const void *bytes,
                                  size_t len,
                                  const struct dusq_limits *limits,
                                  struct dusq_archive **archive);

// Opens `len` bytes behind a callback. Reads are few and large, so each may be a request over a
// network: at most three now, and two for a tensor.
enum dusq_status dusq_open_reader(dusq_read_fn read,
                                  void *context,
                                  uint64_t len,
                                  const struct dusq_limits *limits,
                                  struct dusq_archive **archive);

// Says that every tensor will be decoded, in about their order. An archive behind a callback then
// reads ahead in large ranges, 16 at a time. For any other this does nothing.
enum dusq_status dusq_prefetch(struct dusq_archive *archive);

// Frees an archive and its base, once the reads that are under way have ended. It may be null.
void dusq_close(struct dusq_archive *archive);

// Why this thread's last failed call failed, in UTF-8. It lasts until its next failure.
const char *dusq_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* DUSQ_H */
