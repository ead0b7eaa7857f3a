#!/bin/sh
# Removes the files that were installed with this script. Models, caches and results stay.
set -eu
[ $# -eq 0 ] || { echo "uninstall.sh takes no arguments: it removes the install that it belongs to" >&2; exit 2; }
CDPATH='' cd -- "$(dirname -- "$0")/../.."

files=$(sort -u share/batchd/manifest)
echo "$files" | xargs -d '\n' rm -f --
# Folders that other programs share, such as bin, stay even if they are empty.
echo "$files" | sed -n 's|/[^/]*$||; /batchd/p' | sort -ru | while read -r folder; do
	while [ "${folder#*batchd}" != "$folder" ] && rmdir "$folder" 2>/dev/null; do folder=${folder%/*}; done
done
echo "Removed batchd from $PWD."
