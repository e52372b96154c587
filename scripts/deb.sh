#!/bin/bash
# deb.sh BINARIES OUT: makes a Debian package in the folder OUT from the programs in the folder BINARIES,
# and prints its path. It needs no root.
set -euo pipefail
umask 022

if (($# != 2)); then
  echo "usage: $0 BINARIES OUT" >&2
  exit 2
fi
root=$(cd "$(dirname "$0")/.." && pwd)
binaries=$(cd "$1" && pwd)
out=$(mkdir -p "$2" && cd "$2" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
tree=$work/debian/kiln
cd "$root"

make --silent --assume-old=release install install-docs install-licenses BINARIES="$binaries" DESTDIR="$tree" PREFIX=/usr
strip --strip-debug "$tree"/usr/bin/*
install -D -m 644 -t "$tree/lib/systemd/system" deploy/systemd/kilnd.service
install -D -m 644 -t "$tree/etc/kiln" deploy/systemd/kilnd.toml
install -D -m 644 -t "$tree/usr/share/kiln/monitoring" deploy/monitoring/{alerts.yml,dashboard.json}
echo "kiln is under the Apache License 2.0, which is in /usr/share/common-licenses/Apache-2.0. The folder licenses has
the terms of what kiln-worker carries." >"$tree/usr/share/doc/kiln/copyright"
rm "$tree/usr/share/doc/kiln/LICENSE"
for place in bash:bash-completion/completions/kiln zsh:zsh/vendor-completions/_kiln fish:fish/vendor_completions.d/kiln.fish; do
  "$binaries/kiln" completions "${place%%:*}" | install -D -m 644 /dev/stdin "$tree/usr/share/${place#*:}"
done

# The libraries, at the versions that the programs were linked against. The tool wants a source package's layout.
touch "$work/debian/control"
install -D -t "$tree/DEBIAN" deploy/debian/{postinst,prerm,postrm}
libraries=$(cd "$work" && dpkg-shlibdeps --warnings=0 -O debian/kiln/usr/bin/*)
version=$("$binaries/kiln" --version)
version=${version##* }
architecture=$(dpkg --print-architecture)

control=$(<deploy/debian/control)
# To dpkg, a tilde marks a pre-release.
control=${control/@VERSION@/"${version/-/\~}"}
control=${control/@ARCHITECTURE@/"$architecture"}
control=${control/@MAINTAINER@/"${DEBFULLNAME:-kiln} <${DEBEMAIL:-root@localhost}>"}
control=${control/@SIZE@/"$(du -sk --apparent-size "$tree" | cut -f 1)"}
echo "${control/@LIBRARIES@/"${libraries#shlibs:Depends=}"}" >"$tree/DEBIAN/control"
echo /etc/kiln/kilnd.toml >"$tree/DEBIAN/conffiles"
echo "activate-noawait ldconfig" >"$tree/DEBIAN/triggers"
(cd "$tree" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

package=$out/kiln_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip -z6 --build "$tree" "$package" >/dev/null
echo "$package"
