#!/usr/bin/env bash
# For each archive and interface, prints the milliseconds that one thread takes to open it in memory
# and decode every float tensor as f32 into one buffer: by the clock for Rust, and in processor time
# for the others. With BUILT=1 it builds nothing.
#
#     benches/loaders/run.sh ARCHIVE...
set -euo pipefail
here=$(realpath "$(dirname "$0")")
checkout=$here/../..
built=$checkout/target/loaders

if [[ -z ${BUILT:-} ]]; then
    make --silent --directory "$checkout/c" install PREFIX="$built"
    cc -O2 "$here/decode.c" -I"$built/include" "$built/lib/libdusq.a" -lpthread -ldl -lm -o "$built/c"
    (cd "$checkout" && cargo build --quiet --locked --release --package dusq-c --example decode)
    (cd "$checkout/js" && npm ci --silent && ../.ci/cross npm run --silent build)
fi

echo "| Archive | Rust | C | C, portable | JavaScript |"
echo "| --- | --- | --- | --- | --- |"
for archive; do
    echo "| $(basename "$archive" .dusq)" \
        "| $("$checkout/target/release/examples/decode" "$archive")" \
        "| $("$built/c" "$archive")" \
        "| $(DUSQ_SIMD=portable "$built/c" "$archive")" \
        "| $(node "$here/decode.mjs" "$archive") |"
done
