# The hooks run the tools of .venv, so their versions are those of `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^asc_notebook/.*\.py$
        pass_filenames: false
      - id: import-layers
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(asc_notebook/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: extension
        name: tsc, ESLint and the built extension
        entry: npm --prefix labextension run check
        language: system
        files: ^labextension/
        pass_filenames: false
