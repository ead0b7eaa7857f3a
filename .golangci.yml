version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nilerr, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Imports run one way: docs/architecture.md draws the layers.
    depguard:
      rules:
        core:
          files: ["**/internal/core/**"]
          deny:
            - {pkg: batchd/internal/kernels, desc: core is below every area}
            - {pkg: batchd/internal/models, desc: core is below every area}
            - {pkg: batchd/internal/data, desc: core is below every area}
            - {pkg: batchd/internal/search, desc: core is below every area}
            - {pkg: batchd/internal/app, desc: core is below every area}
        kernels:
          files: ["${config-path}/internal/kernels/**"]
          deny:
            - {pkg: batchd/internal/models, desc: kernels know only core}
            - {pkg: batchd/internal/data, desc: kernels know only core}
            - {pkg: batchd/internal/search, desc: kernels know only core}
            - {pkg: batchd/internal/app, desc: kernels know only core}
        models:
          files: ["${config-path}/internal/models/**"]
          deny:
            - {pkg: batchd/internal/data, desc: models know only kernels and core}
            - {pkg: batchd/internal/search, desc: models know only kernels and core}
            - {pkg: batchd/internal/app, desc: models know only kernels and core}
        data:
          files: ["${config-path}/internal/data/**"]
          deny:
            - {pkg: batchd/internal/kernels, desc: data takes what it needs as a small interface}
            - {pkg: batchd/internal/models, desc: data takes what it needs as a small interface}
            - {pkg: batchd/internal/sandbox, desc: data takes what it needs as a small interface}
            - {pkg: batchd/internal/search, desc: data takes what it needs as a small interface}
            - {pkg: batchd/internal/app, desc: data takes what it needs as a small interface}
        sandbox:
          files: ["${config-path}/internal/sandbox/**"]
          deny:
            - {pkg: batchd/internal/kernels, desc: the sandbox knows only data and core}
            - {pkg: batchd/internal/models, desc: the sandbox knows only data and core}
            - {pkg: batchd/internal/search, desc: the sandbox knows only data and core}
            - {pkg: batchd/internal/app, desc: the sandbox knows only data and core}
        search:
          files: ["${config-path}/internal/search/**"]
          deny:
            - {pkg: batchd/internal/app, desc: search takes what it needs as a small interface}
formatters:
  enable: [gofmt]
