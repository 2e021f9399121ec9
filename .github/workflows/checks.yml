name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - if: runner.os == 'Linux'
        name: Find micromamba, and let bubblewrap make user namespaces
        run: |
          echo "$HOME/micromamba-bin" >> "$GITHUB_PATH"
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
