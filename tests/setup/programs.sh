# Sourced. Checks for the ordinary programs that tests call, and installs Debian's packages of those that are missing.

tidemill_missing=()
for tidemill_needed in cc:gcc curl:curl patchelf:patchelf script:bsdutils; do
  command -v "${tidemill_needed%:*}" >/dev/null || tidemill_missing+=("${tidemill_needed#*:}")
done

if [ ${#tidemill_missing[@]} -gt 0 ]; then
  if command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${tidemill_missing[@]}" >/dev/null
  else
    echo "The tests call cc, curl, patchelf and script. Install what is missing: on Debian, ${tidemill_missing[*]}" >&2
    return 1
  fi
fi
