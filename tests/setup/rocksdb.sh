# Sourced. Lets `--features rocksdb` link conda-forge's build of RocksDB, since compiling it takes over half an hour.
# Without micromamba, or with ROCKSDB_LIB_DIR set already, it leaves that to Cargo.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}
rocksdb_version=11.8.1

# The bindings are generated with libclang.
if ! compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null && command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq libclang-dev >/dev/null
fi

if [ -z "${ROCKSDB_LIB_DIR:-}" ] && command -v micromamba >/dev/null; then
  rocksdb_prefix=$tidemill_tools/rocksdb-$rocksdb_version
  if [ ! -d "$rocksdb_prefix/static" ]; then
    [ -f "$rocksdb_prefix/lib/librocksdb.a" ] ||
      micromamba create -q -y -p "$rocksdb_prefix" -c conda-forge "rocksdb=$rocksdb_version"
    # Only what RocksDB needs goes on the library path, which the tests' other programs see too.
    rm -rf "$rocksdb_prefix/linking" && mkdir "$rocksdb_prefix/linking"
    ln -s "$rocksdb_prefix"/lib/{librocksdb.a,libstdc++.so} "$rocksdb_prefix/linking"
    ldd "$rocksdb_prefix/lib/librocksdb.so" | awk -v prefix="$rocksdb_prefix" 'index($3, prefix) == 1 { print $3 }' |
      xargs -r ln -s -t "$rocksdb_prefix/linking"
    # A linker script. The shared library would add megabytes to every process, even to one that keeps no state.
    echo "INPUT(librocksdb.a AS_NEEDED($(cd "$rocksdb_prefix/linking" && echo lib*.so.*)))" \
      >"$rocksdb_prefix/linking/librocksdb.so"
    if [ "$(uname -m)" = x86_64 ]; then
      # Keeps what runs before `main` on few pages. This needs lld, which Rust links with on x86-64 alone.
      echo "SECTIONS { .text.rocksdb : { *librocksdb.a:*(.text._Z41__static_init* .text._ZNSt*" \
        ".text._ZN7rocksdb14OptionTypeInfo*) } } INSERT AFTER .text;" >>"$rocksdb_prefix/linking/librocksdb.so"
    fi
    mv "$rocksdb_prefix/linking" "$rocksdb_prefix/static"
  fi
  export ROCKSDB_LIB_DIR=$rocksdb_prefix/static
fi
if [ -n "${ROCKSDB_LIB_DIR:-}" ]; then
  export LD_LIBRARY_PATH=$ROCKSDB_LIB_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
