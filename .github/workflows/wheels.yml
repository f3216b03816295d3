name: wheels

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  RUST_VERSION: "1.100"

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install Rust
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal --component clippy,rustfmt
          rustup default "$RUST_VERSION"
      - run: .ci/run

  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025, windows-11-arm]
        # The stable ABI does not cover the free-threaded build, which needs a wheel of its own.
        python: ["3.14", "3.14t"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUST_VERSION }}
          args: >-
            --release --locked --out dist
            ${{ matrix.python == '3.14t' && '--interpreter python3.14t' || '' }}
          manylinux: "2014"
      - name: Run the test vectors on the wheel
        shell: bash
        # Outside the checkout, whose pykmeans/ would shadow the installed package.
        run: |
          python -m pip install dist/*.whl pytest
          cp -r tests/vectors "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          python -m pytest vectors
      - name: Run the thread tests on the wheel
        shell: bash
        run: |
          cp tests/contract/test_threads.py tests/{public_calls,subprocess_scripts}.py "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          python -m pytest test_threads.py
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUST_VERSION }}
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [checks, wheel, sdist]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
