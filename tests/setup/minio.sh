# Sourced. Installs conda-forge's build of MinIO for the tests of S3, and names it in TIDEMILL_MINIO.
# Without micromamba, or with TIDEMILL_MINIO set already, it does nothing.

tidemill_tools=${TIDEMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tidemill-tests}
minio_version=2025.01.20

if [ -z "${TIDEMILL_MINIO:-}" ] && command -v micromamba >/dev/null; then
  minio_prefix=$tidemill_tools/minio-$minio_version
  if [ ! -x "$minio_prefix/bin/minio" ]; then
    micromamba create -q -y -p "$minio_prefix" -c conda-forge "minio-server=$minio_version"
  fi
  export TIDEMILL_MINIO=$minio_prefix/bin/minio
fi
