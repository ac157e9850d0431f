# Sourced. Installs conda-forge's builds of etcd, kube-apiserver, kube-controller-manager and kubectl, and names their
# folder in TIDEMILL_KUBE_BIN. Without micromamba, or with that set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}
kubernetes_version=1.34.3
etcd_version=3.4.16

if [ -z "${TIDEMILL_KUBE_BIN:-}" ] && command -v micromamba >/dev/null; then
  kubernetes_prefix=$tidemill_tools/kubernetes-$kubernetes_version
  if [ ! -x "$kubernetes_prefix/bin/kube-apiserver" ]; then
    micromamba create -q -y -p "$kubernetes_prefix" -c conda-forge \
      "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" "etcd=$etcd_version"
  fi
  export TIDEMILL_KUBE_BIN=$kubernetes_prefix/bin
fi
