# shellcheck shell=bash
# Sourced by the other scripts: moves to the checkout, and installs what they need.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of these Debian packages that are missing, or else names them.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This system is not Debian-like. Install its equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  if ! "${as_root[@]}" apt-get update -qq >&2 ||
    ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2; then
    echo "That failed. Install these packages, then try again: ${missing[*]}" >&2
    exit 1
  fi
}

# shellcheck disable=SC2034
build_packages=(g++ cmake ninja-build python3-jinja2 libcpuinfo-dev libpthreadpool-dev libfp16-dev
  libcli11-dev nlohmann-json3-dev)

# Makes and activates a virtual environment in $1, with the requirements in file $2.
use_venv() {
  [[ -x $1/bin/pip ]] || python3 -m venv "$1"
  export PATH="$PWD/$1/bin:$PATH"
  if ! cmp -s "$2" "$1/requirements.txt"; then
    echo "Installing $2 into $1" >&2
    pip install --quiet --requirement "$2"
    cp "$2" "$1/requirements.txt"
  fi
}
