# Sourced. Finds or installs PostgreSQL for its tests, and names the folder of its programs in TIDEMILL_POSTGRES.
# With TIDEMILL_POSTGRES set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}
postgres_prefix=$tidemill_tools/postgresql-17

if [ -z "${TIDEMILL_POSTGRES:-}" ]; then
  if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
    # The server refuses to run as root, and another user could not read root's cache folder.
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
      apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql >/dev/null
    elif [ ! -x "$postgres_prefix/bin/initdb" ] && command -v micromamba >/dev/null; then
      micromamba create -q -y -p "$postgres_prefix" -c conda-forge postgresql=17
    fi
  fi
  for postgres_folder in "$postgres_prefix/bin" /usr/lib/postgresql/*/bin; do
    if [ -x "$postgres_folder/initdb" ]; then
      export TIDEMILL_POSTGRES=$postgres_folder
    fi
  done
fi
