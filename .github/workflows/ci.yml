name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    container:
      image: rust:1.95-bookworm
      # The tests make namespaces and mounts, and use ptrace and perf events.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          # The check of the committed query engine reads the history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
      - if: github.event_name == 'schedule'
        run: cargo xtask check-release

  # Under emulation, which needs only an x64 runner and lets the test choose the size of a page.
  arm64:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: apt-get update -qq && rustup target add aarch64-unknown-linux-gnu
      - run: cargo xtask test-arm64

  # The static binary on hardware, with Microsoft's build of .NET for musl.
  alpine:
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 rustc --package flarewalk --bin flarewalk -- -Ctarget-feature=+crt-static
      - run: >-
          docker run --rm --privileged --volume "$PWD/target/debug/flarewalk:/bin/flarewalk"
          mcr.microsoft.com/dotnet/runtime:10.0-alpine flarewalk doctor --self-test

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # The oldest SDK builds programs that run on every runtime.
      - uses: actions/setup-dotnet@v4
        with:
          dotnet-version: 8.0.x
      - run: dotnet new globaljson --sdk-version 8.0.100 --roll-forward latestFeature
      - uses: mamba-org/setup-micromamba@v2
      # The runner has MinGW and LLVM on PATH already.
      - run: rustup toolchain install 1.95 --profile minimal --target x86_64-pc-windows-gnu
      - run: cargo +1.95 xtask test-windows --runtimes 8,9,10
