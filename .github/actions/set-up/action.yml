name: Set up
description: Installs what tools/run needs to install the rest.
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    # The checkout belongs to the runner's user, not the container's, and some stages clone it.
    - run: git config --global --add safe.directory '*'
      shell: bash
