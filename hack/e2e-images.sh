#!/usr/bin/env bash
# Makes each folder of test/lab/runtimes an image in the running lab: its packages with all that they
# depend on, and its own files in /app. Packages are unpacked once, into .cache, and none is installed.
set -euo pipefail
cd "$(dirname "$0")/.."
roots=$PWD/.cache/runtimes

command -v apt-get >/dev/null || { echo "e2e: the runtimes' images are made with apt-get, which is not here" >&2; exit 1; }
mkdir -p "$roots"
scratch=$(mktemp -d -p "$roots")
trap 'rm -rf "$scratch"' EXIT

# With an empty status, apt takes nothing to be installed. The pin prefers the distribution's builds to those of other sources.
mkdir -p "$scratch"/{lists/partial,archives/partial,none}
touch "$scratch/status"
printf 'Package: *\nPin: release o=Debian\nPin-Priority: 990\n' >"$scratch/preferences"
apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::Status=$scratch/status" -o "Dir::Cache=$scratch"
  -o "Dir::Etc::Preferences=$scratch/preferences" -o "Dir::Etc::PreferencesParts=$scratch/none"
  -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)

unpack() {
  local root=$1 packages dir package
  mapfile -t packages <"$2"
  echo "e2e: unpacking ${packages[*]} from the distribution's packages" >&2
  [[ -e $scratch/updated ]] || { "${apt[@]}" update && touch "$scratch/updated"; }
  "${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
  mkdir -p "$scratch/root/tmp"
  for dir in bin sbin lib lib64; do
    mkdir -p "$scratch/root/usr/$dir"
    ln -s "usr/$dir" "$scratch/root/$dir"
  done
  for package in "$scratch"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$scratch/root" --keep-directory-symlink --exclude=./usr/share/{doc,man,locale}
    rm "$package"
  done
  cp "$2" "$scratch/root/packages"
  rm -rf "$root"
  mv "$scratch/root" "$root"
}

for source in test/lab/runtimes/*; do
  name=${source##*/} root=$roots/${source##*/}
  cmp -s "$source/packages" "$root/packages" || unpack "$root" "$source/packages"
  rm -rf "$root/app"
  cp -R "$source" "$root/app"
  test/lab/node-lab image "$root" "$name" "$(cat "$source/image.json")" >/dev/null
done
