version: "2"
run:
  build-tags: [interop]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    misspell:
      ignore-rules: [cancelled]
    staticcheck:
      dot-import-whitelist: [github.com/nilas-io/nilas/internal/testkit]
    revive:
      rules:
        - name: context-as-argument
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unreachable-code
        - name: unused-parameter
        - name: var-naming
  exclusions:
    rules:
      - path: example_test.go # deferred closes, as users write them
        linters: [errcheck, gocritic]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
