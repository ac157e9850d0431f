# Sourced. Unpacks Debian's Prometheus for the tests of metrics, and names its promtool in TIDEMILL_PROMTOOL.
# With TIDEMILL_PROMTOOL set already, or with neither promtool nor apt-get, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}
prometheus_prefix=$tidemill_tools/prometheus

if [ -z "${TIDEMILL_PROMTOOL:-}" ]; then
  # Installing the package would start a service.
  if ! command -v promtool >/dev/null && [ ! -d "$prometheus_prefix" ] && command -v apt-get >/dev/null; then
    mkdir -p "$tidemill_tools"
    prometheus_download=$(mktemp -d "$prometheus_prefix.XXXXXX")
    (
      cd "$prometheus_download" &&
        { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; } &&
        # Debian 13 gives promtool a package of its own.
        { ! apt-cache show promtool 2>/dev/null | grep -q '^Package' || apt-get download -qq promtool; } &&
        for package in *.deb; do dpkg -x "$package" unpacked; done && mv unpacked "$prometheus_prefix"
    ) || echo "Could not fetch Debian's prometheus package. Put promtool on the PATH" >&2
    rm -rf "$prometheus_download"
  fi
  if prometheus_tool=$(PATH=$PATH:$prometheus_prefix/usr/bin command -v promtool); then
    export TIDEMILL_PROMTOOL=$prometheus_tool
  fi
fi
