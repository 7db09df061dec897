#!/usr/bin/env bash
# Put WordNet where the virtual environment's nltk finds it: by nltk's downloader, or else from Debian's packages,
# for a machine that reaches a package mirror but not the internet.
set -euo pipefail
python=$1
data=$("$python" -c 'import sys; print(sys.prefix)')/nltk_data
installed() { "$python" -c 'from nltk.corpus import wordnet; wordnet.synset("dog.n.01")' 2>/dev/null; }

installed && exit
"$python" -c 'import socket, sys, nltk; socket.setdefaulttimeout(20); nltk.download("wordnet", sys.argv[1], quiet=True)' \
    "$data" >/dev/null 2>&1 || true
installed && exit
command -v apt-get >/dev/null || { echo "WordNet is missing: run python -m nltk.downloader wordnet" >&2; exit 1; }

# Package lists of its own, and unpacking instead of installing, so that this needs no root.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
apt=(apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update || true  # an unrelated source may be out of reach
"${apt[@]}" download wordnet-base wordnet-sense-index
for package in *.deb; do dpkg-deb -x "$package" root; done

# nltk takes plain copies only, and needs `lexnames`, which Debian has only as a table in a manual page.
target=$data/corpora/wordnet
mkdir -p "$target"
cp -L root/usr/share/wordnet/* "$target"
"$python" - "$target/lexnames" <<'PYTHON'
import gzip, re, sys
page = gzip.open("root/usr/share/man/man5/lexnames.5WN.gz", "rt").read()
kinds = ["noun", "verb", "adj", "adv"]
with open(sys.argv[1], "w") as file:
    for number, kind, name in re.findall(r"^(\d\d)\t(\w+)\.(\w+)", page, re.MULTILINE):
        print(number, f"{kind}.{name}", kinds.index(kind) + 1, sep="\t", file=file)
PYTHON
chmod -R go-w "$data"
installed
