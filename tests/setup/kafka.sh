# Sourced. Gets Apache Kafka's broker and Java client with Maven, compiles tests/kafka, and names the class path in
# TIDEMILL_KAFKA. Without Maven, or with TIDEMILL_KAFKA set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}

if [ -z "${TIDEMILL_KAFKA:-}" ] && command -v mvn >/dev/null; then
  kafka_sources=$(dirname "${BASH_SOURCE[0]}")/../kafka
  kafka_prefix=$tidemill_tools/kafka-$(cat "$kafka_sources"/{pom.xml,*.java} | cksum | cut -d' ' -f1)
  if [ ! -e "$kafka_prefix/done" ]; then
    mkdir -p "$kafka_prefix" && cp "$kafka_sources/pom.xml" "$kafka_prefix" &&
      mvn --batch-mode --quiet --file "$kafka_prefix/pom.xml" dependency:copy-dependencies >&2 &&
      javac -proc:none -cp "$kafka_prefix/target/dependency/*" -d "$kafka_prefix/classes" "$kafka_sources"/*.java &&
      touch "$kafka_prefix/done"
  fi
  if [ -e "$kafka_prefix/done" ]; then
    export TIDEMILL_KAFKA="$kafka_prefix/classes:$kafka_prefix/target/dependency/*"
  fi
fi
