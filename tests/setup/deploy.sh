# Sourced. Installs conda-forge's builds of Helm and Compose, which check the files in deploy/, and names their
# folder in TIDEMILL_DEPLOY_BIN. Without micromamba, or with that set already, it does not. It also installs Debian's
# systemd-analyze if that is missing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}

if [ -z "${TIDEMILL_DEPLOY_BIN:-}" ] && command -v micromamba >/dev/null; then
  deploy_prefix=$tidemill_tools/deploy
  if [ ! -x "$deploy_prefix/bin/helm" ]; then
    micromamba create -q -y -p "$deploy_prefix" -c conda-forge kubernetes-helm docker-compose
  fi
  export TIDEMILL_DEPLOY_BIN=$deploy_prefix/bin
fi

if ! command -v systemd-analyze >/dev/null && command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends systemd >/dev/null
fi
