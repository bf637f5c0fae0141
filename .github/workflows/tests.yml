name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}

      - name: Install
        if: runner.os != 'Windows'
        run: |
          PYTHON=python scripts/setup dev
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      # The scripts expect .venv/bin, and the portable tests need few of the dev group's packages.
      - name: Install on Windows
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          python -m venv .venv
          .venv/Scripts/python -m pip install --upgrade pip
          .venv/Scripts/python -m pip install --editable ".[mcp]" --group windows
          Add-Content $env:GITHUB_PATH (Resolve-Path .venv/Scripts).Path

      - name: Portable tests
        if: runner.os != 'Linux'
        run: python -m pytest -o addopts=--import-mode=importlib -ra @tests/portable.txt
      # Many of these expect /proc or GNU's tools, so on macOS they only inform.
      - name: Quick tests
        if: ${{ !cancelled() && runner.os != 'Windows' }}
        continue-on-error: ${{ runner.os == 'macOS' }}
        timeout-minutes: 40
        run: scripts/test -ra --continue-on-collection-errors

  types:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: PYTHON=python scripts/setup dev
      - run: for each in linux darwin win32; do .venv/bin/mypy --strict --platform "$each"; done
