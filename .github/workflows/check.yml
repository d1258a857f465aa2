name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The runner has no nvcc, so the CUDA plug-in is compiled only with the 12.0 toolkit that the
  # script fetches, and the emulator's tests say that they are skipped.
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/libcollate
          key: ${{ runner.os }}-${{ hashFiles('tests/requirements.txt', 'tools/oldest-cuda', 'tools/s3-server') }}
      - run: .ci/run
