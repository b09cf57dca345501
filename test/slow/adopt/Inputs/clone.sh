#!/bin/sh
# Makes a git repository in $2 of the sources in $1, with the changes that are not committed yet.
set -eu
mkdir -p "$2"
tar -C "$1" --anchored --exclude='./.*' --exclude='./build*' -c . | tar -C "$2" -x
git -C "$2" init --quiet --initial-branch=main
git -C "$2" add --all
git -C "$2" -c user.name=test -c user.email=test@example.com commit --quiet --message=sources
