# Sourced. Takes packages from any Debian suite and architecture, with lists of its own and without installing them.

# use_suite SUITE ARCHITECTURE
use_suite() {
  local mirror own=$PWD/apt
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
  rm -rf "$own"
  mkdir -p "$own/lists/partial"
  : >"$own/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$own/sources.list"
  apt=(-o Dir::Etc::SourceList="$own/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::lists="$own/lists"
    -o Dir::State::status="$own/status" -o Dir::Cache="$own" -o APT::Architecture="$2" -o APT::Architectures="$2"
    -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
  apt-get "${apt[@]}" -qq update
}

# dependencies PACKAGE PATTERN
dependencies() {
  apt-cache "${apt[@]}" depends "$1" | sed -En "s/^ +Depends: ($2.*)/\1/p"
}

# unpack PACKAGE FOLDER
unpack() {
  apt-get "${apt[@]}" -qq download "$1"
  mkdir -p "$2"
  dpkg-deb --fsys-tarfile "$1"_*.deb | tar --extract --keep-directory-symlink --directory "$2"
  rm "$1"_*.deb
}
