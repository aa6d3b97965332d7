#!/usr/bin/env bash
# Builds Levee for the other platforms that it supports, vets its tests for them,
# and runs the quick tests in 32 bits where this machine can.
#
# Usage: scripts/check-ports.sh [GOOS/GOARCH...]
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- linux/arm64 linux/386 darwin/arm64 windows/amd64
host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
export CGO_ENABLED=0

for port; do
	echo "== $port"
	export GOOS=${port%/*} GOARCH=${port#*/}
	go build ./...
	go build -o /dev/null ./cmd/levee # only a build of one package links it
	go vet ./...
	if [[ $port == linux/386 && $host == linux/amd64 ]]; then
		go test -short ./...
	fi
done
