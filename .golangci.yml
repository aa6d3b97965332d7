version: "2"
linters:
  default: standard
  enable: [errorlint, nolintlint, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
