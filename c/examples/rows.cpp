// Prints the start of one row of a tensor, such as a token's embedding, and decodes little else.
//
//     c++ rows.cpp $(pkg-config --cflags --libs dusq) -o rows
//     ./rows model.dusq model.embed_tokens.weight 100

#include <dusq.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

using Archive = std::unique_ptr<dusq_archive, decltype(&dusq_close)>;

static void check(dusq_status status) {
    if (status != DUSQ_OK) throw std::runtime_error(dusq_error());
}

static Archive open_archive(const char *path) {
    dusq_archive *archive;
    check(dusq_open(path, nullptr, &archive));
    return Archive(archive, dusq_close);
}

int main(int argc, char **argv) try {
    if (argc != 4) throw std::runtime_error("usage: rows ARCHIVE TENSOR ROW");
    const Archive archive = open_archive(argv[1]);
    const dusq_tensor *tensor;
    check(dusq_find(archive.get(), nullptr, argv[2], &tensor));
    if (tensor->rank == 0 || tensor->elements == 0) throw std::runtime_error("it has no rows");

    const uint64_t at = std::stoull(argv[3]);
    std::vector<float> row(tensor->elements / tensor->shape[0]);
    check(dusq_decode_rows(archive.get(), tensor, at, at + 1, "F32", row.data(),
                           row.size() * sizeof(float)));
    for (size_t column = 0; column < row.size() && column < 8; column++) {
        std::cout << row[column] << '\n';
    }
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
