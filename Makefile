# Tools are built from their Go modules into bin/, and stay out of go.mod.
BUF      := bin/buf-v1.75.0/buf
LINT     := bin/golangci-lint-v2.15.0/golangci-lint
GEN_GO   := bin/protoc-gen-go-v1.36.12/protoc-gen-go
GEN_GRPC := bin/protoc-gen-go-grpc-v1.6.2/protoc-gen-go-grpc
ETCD     := bin/etcd-v3.7.4/etcd
GENERATE := PATH="$(CURDIR)/$(dir $(GEN_GO)):$(CURDIR)/$(dir $(GEN_GRPC)):$$PATH" $(BUF) generate
# The last release, and its API.
RELEASED  := d9280d8
API_IMAGE := proto/released.binpb

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      := dist

.PHONY: build dist check-dist check-upgrade test test-machines test-servers test-nodes bench-nodes demo demo-accounts demo-console bench bench-details endure soak fuzz lint check-proto generate release-api

build:
	go build -buildvcs=auto -o bin/purser ./cmd/purser

dist:
	rm -rf "$(DIST)"/purser-* "$(DIST)/SHA256SUMS"
	@set -e; for platform in $(PLATFORMS); do \
		name=purser-$$(git describe --tags --always --dirty)-$$(echo $$platform | tr / -); echo "$(DIST)/$$name.tar.gz"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -buildvcs=true -trimpath -ldflags='-s -w' -o "$(DIST)/$$name/purser" ./cmd/purser; \
		cp -R LICENSE README.md CHANGELOG.md docs deploy "$(DIST)/$$name"; \
		tar -C "$(DIST)" -czf "$(DIST)/$$name.tar.gz" $$name; rm -r "$(DIST)/$$name"; \
	done
	cd "$(DIST)" && $$(command -v sha256sum || echo shasum -a 256) purser-*.tar.gz > SHA256SUMS

# Revokes with the binary of an archive, and with one from go install, both built from a clone of HEAD.
check-dist:
	go test -count 1 -timeout 30m -v -run InstalledBinaries ./test/e2e -installed

# Runs this server and this agent beside those of the last release, which is built from Git's history.
check-upgrade:
	@released=$$(mktemp -d); trap 'rm -r "$$released"' EXIT; git archive $(RELEASED) | tar -x -C "$$released" && \
		go build -C "$$released" -buildvcs=false -o purser ./cmd/purser && \
		go test -count 1 -timeout 30m -v -run Upgrade ./test/e2e -released "$$released"

# Most tests of test/e2e wait for real servers, so several run at once, each on a lab of its own. They run after
# the rest: their API servers answer probes too late when browsers and compilers take their processors.
# The machine tests run on one goroutine, so the race detector would only slow them, sevenfold.
RACE ?= false
LABS ?= $(if $(filter true,$(RACE)),1,3)
TEST := go test -count 1 -timeout 90m
REST  = $$(go list ./... | grep -v -e /test/machine -e /test/e2e)

test:
ifeq ($(RACE),true)
	$(TEST) ./test/machine/...
	$(TEST) -race -parallel $(LABS) $(REST)
	$(TEST) -race -parallel $(LABS) ./test/e2e
else
	@GOGC=300 $(MAKE) --no-print-directory -j 2 test-machines test-servers
endif

# The machine tests never wait, so they take the processor time that the others leave.
test-machines:
	nice -n 19 $(TEST) ./test/machine/...

test-servers:
	$(TEST) -p 4 $(REST)
	$(TEST) -parallel $(LABS) ./test/e2e

# A real kubeadm cluster in Linux namespaces. It needs root and cgroup v1.
test-nodes:
	go test -count 1 -timeout 90m -v ./test/nodes -nodes

# How fast a real kubelet delivers a CA bundle to an API server in a pod. It needs the same.
bench-nodes:
	go test -run '^$$' -bench . -benchtime 1x -timeout 45m ./test/nodes -nodes

demo:
	go run -tags noaws ./test/demo

demo-accounts:
	go run ./test/demo accounts

demo-console:
	go run ./test/demo console

bench: $(ETCD)
	go test -run '^$$' -bench Goal -benchtime 1x -timeout 2h ./test/bench -etcd "$(CURDIR)/$(ETCD)" \
		-plot "$(CURDIR)/docs/images/campaign.svg"

bench-details:
	go test -run '^$$' -bench 'Benchmark(Revoke|Idle)' -benchtime 10x ./test/bench
	go test -run '^$$' -bench Bind -benchtime 200x ./test/bench
	go test -run '^$$' -bench Review ./server/internal/transport/webhook
	go test -run '^$$' -bench BenchmarkLog -benchtime 3x -timeout 30m ./test/bench

endure:
	go test -run '^$$' -bench Endurance -benchtime 1x -timeout 30m ./test/bench

soak:
	GOGC=400 go test -count 1 -timeout 3h -run 'TestSimulation$$' ./test/machine -seeds 10000

# Runs each fuzzer in turn. An input that fails is saved under its package's testdata.
FUZZTIME ?= 10m
fuzz:
	@set -e; git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do echo "$$name"; \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5x "./$$(dirname "$$file")"; \
	done

lint: $(LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	go vet ./...
	$(LINT) run
	cd test/hypershift && go mod tidy -diff && go vet . && ../../$(LINT) run

check-proto: $(BUF) $(GEN_GO) $(GEN_GRPC)
	$(BUF) lint
	$(BUF) breaking --against $(API_IMAGE)
	@fresh=$$(mktemp -d); trap 'rm -r "$$fresh"' EXIT; $(GENERATE) --output "$$fresh" && \
		diff -r -x '*.proto' -x headers.go "$$fresh/proto/purser" proto/purser || { echo "run make generate"; exit 1; }

# Writes the Go code of the .proto files, and docs/reference/commands.md.
generate: $(BUF) $(GEN_GO) $(GEN_GRPC)
	$(GENERATE)
	go test -count 1 -run CommandReference ./cmd/purser -update
	go test -count 1 -run ThePolicy ./test/aws -update

release-api: check-proto
	$(BUF) build --exclude-source-info --output $(API_IMAGE)

bin/buf-%/buf:
	GOBIN="$(CURDIR)/$(@D)" go install github.com/bufbuild/buf/cmd/buf@$*

# etcd's go.mod has replace directives, which go install refuses.
bin/etcd-%/etcd:
	mkdir -p $(@D) && cd $(@D) && echo 'module peer' > go.mod && go get go.etcd.io/etcd/server/v3@$* && go build -mod=mod -o etcd go.etcd.io/etcd/server/v3

bin/golangci-lint-%/golangci-lint:
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

bin/protoc-gen-go-%/protoc-gen-go:
	GOBIN="$(CURDIR)/$(@D)" go install google.golang.org/protobuf/cmd/protoc-gen-go@$*

bin/protoc-gen-go-grpc-%/protoc-gen-go-grpc:
	GOBIN="$(CURDIR)/$(@D)" go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@$*
