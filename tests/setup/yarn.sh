# Sourced. Gets Apache Hadoop's YARN and HDFS daemons with Maven, compiles tests/yarn, and names the class path in
# TIDEMILL_HADOOP. Without Maven, or with TIDEMILL_HADOOP set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}

if [ -z "${TIDEMILL_HADOOP:-}" ] && command -v mvn >/dev/null; then
  hadoop_sources=$(dirname "${BASH_SOURCE[0]}")/../yarn
  hadoop_prefix=$tidemill_tools/hadoop-$(cat "$hadoop_sources"/{pom.xml,*.java} | cksum | cut -d' ' -f1)
  if [ ! -e "$hadoop_prefix/done" ]; then
    # HDFS serves its REST API only if it finds folders for its web pages, which are not in its jar.
    mkdir -p "$hadoop_prefix"/classes/webapps/{hdfs,datanode} && cp "$hadoop_sources/pom.xml" "$hadoop_prefix" &&
      mvn --batch-mode --quiet --file "$hadoop_prefix/pom.xml" dependency:copy-dependencies >&2 &&
      javac -proc:none -cp "$hadoop_prefix/target/dependency/*" -d "$hadoop_prefix/classes" "$hadoop_sources"/*.java &&
      touch "$hadoop_prefix/done"
  fi
  if [ -e "$hadoop_prefix/done" ]; then
    export TIDEMILL_HADOOP="$hadoop_prefix/classes:$hadoop_prefix/target/dependency/*"
  fi
fi
