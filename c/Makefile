# `make install PREFIX=…` builds the static and the shared library, and installs them with the header.

PREFIX ?= /usr/local
CARGO ?= cargo
BUILT := $(or $(CARGO_TARGET_DIR),../target)/release
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SHARED := libdusq.$(if $(filter Darwin,$(shell uname)),dylib,so)

.PHONY: all install header

all:
	$(CARGO) build --locked --release --lib

install: all
	install -d "$(DESTDIR)$(PREFIX)/include" "$(DESTDIR)$(PREFIX)/lib/pkgconfig"
	install -m 644 include/dusq.h "$(DESTDIR)$(PREFIX)/include"
	install -m 644 $(BUILT)/libdusq.a $(BUILT)/$(SHARED) "$(DESTDIR)$(PREFIX)/lib"
	sed -e 's|@PREFIX@|$(abspath $(PREFIX))|' -e 's|@VERSION@|$(VERSION)|' dusq.pc.in \
	    >"$(DESTDIR)$(PREFIX)/lib/pkgconfig/dusq.pc"

# After a change to the interface. It needs cbindgen 0.28 or later.
header:
	cbindgen --config cbindgen.toml --output include/dusq.h src/lib.rs
