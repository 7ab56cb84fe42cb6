#!/bin/sh
# Usage: install_packages.sh "NAMES FOR APT" "NAMES FOR DNF" "NAMES FOR PACMAN"
set -eu

as_root() {
    echo "+ $*"
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

if command -v apt-get >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1
elif command -v dnf >/dev/null; then
    as_root dnf install -y $2
elif command -v pacman >/dev/null; then
    as_root pacman -S --needed --noconfirm $3
else
    echo "No known package manager was found. Install what Debian calls: $1" >&2
fi
