# Sourced. Installs Debian's Chromium for the dashboard's tests, unless one is on PATH or named in TIDEMILL_CHROMIUM.

if [ -z "${TIDEMILL_CHROMIUM:-}" ]; then
  if ! command -v chromium >/dev/null && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq &&
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-inter fonts-dejavu-core >/dev/null
  fi
  TIDEMILL_CHROMIUM=$(command -v chromium chromium-browser google-chrome | head -n 1 || true)
  export TIDEMILL_CHROMIUM
fi
