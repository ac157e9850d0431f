# Sourced. Installs other implementations of Parquet and Avro, and names their Python in TIDEMILL_FORMATS_PYTHON.
# With that set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}
formats_pins=$(dirname "${BASH_SOURCE[0]}")/formats-requirements.txt

if [ -z "${TIDEMILL_FORMATS_PYTHON:-}" ]; then
  formats_prefix=$tidemill_tools/formats-$(cksum <"$formats_pins" | cut -d' ' -f1)
  if [ ! -e "$formats_prefix/.installed" ]; then
    python3 -m venv --clear "$formats_prefix"
    "$formats_prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$formats_pins"
    touch "$formats_prefix/.installed"
  fi
  export TIDEMILL_FORMATS_PYTHON=$formats_prefix/bin/python
fi

# A real schema registry, named in TIDEMILL_REGISTRY. Without Maven, or with that set already, this does nothing.
registry_version=2.3.1.Final

if [ -z "${TIDEMILL_REGISTRY:-}" ] && command -v mvn >/dev/null; then
  registry_prefix=$tidemill_tools/apicurio-$registry_version
  if [ ! -e "$registry_prefix/.installed" ]; then
    mvn --batch-mode --quiet dependency:copy -DoutputDirectory="$registry_prefix" \
      -Dartifact="io.apicurio:apicurio-registry-app:$registry_version:tar.gz:all" >&2
    tar -xzf "$registry_prefix"/*.tar.gz -C "$registry_prefix"
    rm "$registry_prefix"/*.tar.gz
    touch "$registry_prefix/.installed"
  fi
  export TIDEMILL_REGISTRY=$registry_prefix/apicurio-registry-app-$registry_version-runner.jar
fi
