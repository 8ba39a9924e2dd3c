#!/bin/sh
# Regenerates this package's *.pb.go with the tools that make check-proto builds into bin/.
set -eu
cd "$(dirname "$0")"
bin=$(cd ../../../../bin && pwd)
PATH=$(printf '%s:' "$bin"/buf-* "$bin"/protoc-gen-go-*)$PATH
buf generate --config '{"version": "v2"}' --template '{"version": "v2", "plugins": [
  {"local": "protoc-gen-go", "out": ".", "opt": "paths=source_relative"},
  {"local": "protoc-gen-go-grpc", "out": ".", "opt": "paths=source_relative"}]}'
