version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - gosec
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    lll: {line-length: 120}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(projection\.View\.Append|store\.Journal\.Append)$
          msg: transports change the log through package command
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: machines take the time as an input
    # Imports run one way: cmd, server, adapters, fsm; and server, store, migrations.
    depguard:
      rules:
        machines-are-pure:
          list-mode: strict
          files: ["**/fsm/**", "!$test"]
          allow:
            - bytes$
            - cmp$
            - context$
            - crypto/sha256$
            - crypto/x509$
            - encoding/hex$
            - embed$
            - errors$
            - fmt$
            - iter$
            - maps$
            - slices$
            - strconv$
            - strings$
            - sync$
            - time$
            - unicode/utf8$
            - github.com/go-json-experiment/json/jsontext
            - k8s.io/apimachinery/pkg/api/resource
            - github.com/hashicorp/golang-lru/v2
            - github.com/looplab/fsm
            - github.com/purser/purser/fsm
            - github.com/purser/purser/proto
            - google.golang.org/protobuf
        one-transition-table:
          files: ["!**/fsm/machine.go"]
          deny:
            - {pkg: github.com/looplab/fsm, desc: use package fsm}
        command-knows-no-transport:
          files: ["**/server/internal/command/**", "**/server/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/purser/purser/server/internal/transport, desc: transports call inwards}
        adapters:
          files: ["**/adapters/**"]
          deny:
            - {pkg: github.com/purser/purser/server, desc: imports run one way}
            - {pkg: github.com/purser/purser/store, desc: adapters do not know the log}
        agent:
          files: ["**/agent/**"]
          deny:
            - {pkg: github.com/purser/purser/server, desc: the agent runs without the server}
            - {pkg: github.com/purser/purser/store, desc: the agent does not know the log}
        console-is-a-client:
          files: ["**/console/**", "!$test"]
          deny:
            - {pkg: github.com/purser/purser/server, desc: the console uses only the gRPC API}
        store:
          files: ["**/store/**", "**/migrations/**", "!$test"]
          deny:
            - {pkg: github.com/purser/purser/server, desc: imports run one way}
            - {pkg: github.com/purser/purser/adapters, desc: the log does not know the adapters}
        store-knows-no-machine:
          files: ["**/store/**", "**/migrations/**", "!**/store/evidence/**", "!$test"]
          deny:
            - {pkg: github.com/purser/purser/fsm, desc: only store/evidence replays}
        bbolt-stays-behind-the-interface:
          files: ["!**/store/bolt/**", "!**/migrations/**", "!$test"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: use store.Log}
        no-fake-in-the-binary:
          files: ["!$test", "!**/server/servertest/**", "!**/test/**"]
          deny:
            - {pkg: github.com/purser/purser/adapters/fake, desc: for tests only}
            - {pkg: github.com/purser/purser/server/servertest, desc: for tests only}
            - {pkg: github.com/purser/purser/store/memory, desc: for tests only}
            - {pkg: github.com/purser/purser/test, desc: for tests only}
  exclusions:
    rules:
      - {path-except: ^fsm/, linters: [forbidigo], text: machines take}
      - {path-except: ^server/internal/transport/, linters: [forbidigo], text: transports change}
      - {path: '_test\.go$', linters: [forbidigo], text: transports change}
      # An example's output, or a fixture in a raw string, cannot always be wrapped.
      - {path: 'example_test\.go$', linters: [lll], source: '^\t// '}
      - {path: '_test\.go$', linters: [lll], source: '^( |"|[\w-]+[:/])|`'}
      # Tests run programs, read files by computed paths, and seed their randomness.
      - {path: '(_test\.go$|^test/)', linters: [gosec], text: "G(101|115|204|304|404|702|703|705)"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
