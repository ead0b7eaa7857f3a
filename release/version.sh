#!/bin/sh
# Prints the version of this tree: v1.2.0 at a tag, v1.2.0-3-g1a2b3c4 three
# commits later, v0.0.0-g1a2b3c4 where no tag is known, or else devel.
set -eu
cd "$(dirname "$0")/.."

# `git archive` fills these in, and so does a forge for its source archives.
described='$Format:%(describe:tags,match=v[0-9]*)$' commit='$Format:%h$'

# An archive may be unpacked in some other repository, which git would find.
if [ -e .git ]; then
	described=$(git describe --tags --match 'v[0-9]*' --always --dirty=+dirty)
fi
case $described:$commit in
v*) echo "$described" ;;
[0-9a-f]*) echo "v0.0.0-g$described" ;;
*:[0-9a-f]*) echo "v0.0.0-g$commit" ;;
*) echo devel ;;
esac
