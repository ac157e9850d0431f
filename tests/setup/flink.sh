# Sourced. Gets the jars of Apache Flink's command line with Maven, and names the class path in TIDEMILL_FLINK.
# Without Maven, or with TIDEMILL_FLINK set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}

if [ -z "${TIDEMILL_FLINK:-}" ] && command -v mvn >/dev/null; then
  flink_pom=$(dirname "${BASH_SOURCE[0]}")/../flink/pom.xml
  flink_prefix=$tidemill_tools/flink-$(cksum <"$flink_pom" | cut -d' ' -f1)
  if [ ! -e "$flink_prefix/done" ]; then
    mkdir -p "$flink_prefix" && cp "$flink_pom" "$flink_prefix" &&
      mvn --batch-mode --quiet --file "$flink_prefix/pom.xml" dependency:copy-dependencies >&2 &&
      touch "$flink_prefix/done"
  fi
  if [ -e "$flink_prefix/done" ]; then
    export TIDEMILL_FLINK="$flink_prefix/target/dependency/*"
  fi
fi
