#!/usr/bin/env bash
# Install what the report's tests need and the machine lacks, from Debian: Chromium, Firefox, and a reader of PDFs.
set -euo pipefail
has() {
    for name in "$@"; do command -v "$name" >/dev/null && return; done
    return 1
}
missing=()
has "${CHROMIUM:-chromium}" chromium-browser google-chrome || missing+=(chromium)
has "${FIREFOX:-firefox}" firefox-esr || missing+=(firefox-esr)
has pdftotext || missing+=(poppler-utils)
[ ${#missing[@]} = 0 ] && exit
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "The report's browser tests need ${missing[*]}. CHROMIUM and FIREFOX can name browsers that are elsewhere." >&2
    exit 1
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
"${apt[@]}" update || true  # an unrelated source may be out of reach
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" fonts-dejavu-core >/dev/null
