name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_TERM_COLOR: always
  # The compiler for development, whose rustdoc `cargo xtask api` reads.
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  verify:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-26, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      # The API listings and the planted bugs are compared byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: actions/cache@v6
        with:
          path: target/tools
          key: tools-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('xtask/src/verify.rs') }}
      - run: .ci/run
      - if: runner.os == 'Linux'
        run: cargo xtask package

  elsewhere:
    name: ${{ matrix.task }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - task: oldest
            setup: rustup toolchain install 1.88.0 --profile minimal
          - task: tsan
          - task: cross aarch64
            packages: qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
            setup: cargo install cargo-nextest@0.9.143 --locked --debug
          - task: cross windows
            packages: gcc-mingw-w64-x86-64-win32 wine wine64 wine64-preloader
            setup: cargo install cargo-nextest@0.9.143 --locked --debug
          - task: cross macos
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rust-src
      - if: matrix.packages
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends ${{ matrix.packages }}
      - if: matrix.setup
        run: ${{ matrix.setup }}
      - run: cargo xtask ${{ matrix.task }}

  miri:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      RUSTUP_TOOLCHAIN: nightly-2026-05-20
      # The pool reads the real clock, and each seed gives another order of threads.
      MIRIFLAGS: -Zmiri-disable-isolation -Zmiri-many-seeds=0..8
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component miri,rust-src
      - run: cargo miri test -p shiftwork-tests --test unsafe_code
