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
  if [ ! -d "$rocksdb_prefix/linked" ]; then
    micromamba create -q -y -p "$rocksdb_prefix" -c conda-forge "rocksdb=$rocksdb_version"
    # Only RocksDB and what it needs go on the library path, which the tests' other programs see too.
    mkdir -p "$rocksdb_prefix/linking"
    ln -sf "$rocksdb_prefix"/lib/librocksdb.so* "$rocksdb_prefix"/lib/libstdc++.so "$rocksdb_prefix/linking"
    ldd "$rocksdb_prefix/lib/librocksdb.so" | awk -v prefix="$rocksdb_prefix" 'index($3, prefix) == 1 { print $3 }' |
      xargs -r ln -sf -t "$rocksdb_prefix/linking"
    mv "$rocksdb_prefix/linking" "$rocksdb_prefix/linked"
  fi
  export ROCKSDB_LIB_DIR=$rocksdb_prefix/linked
fi
if [ -n "${ROCKSDB_LIB_DIR:-}" ]; then
  export LD_LIBRARY_PATH=$ROCKSDB_LIB_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
