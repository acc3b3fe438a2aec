# Asks a flakescope server whether the branch is fit to release. Stale or missing data closes the gate.
name: release

on:
  workflow_dispatch:

permissions: {}

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - env:
          FLAKESCOPE_URL: ${{ vars.FLAKESCOPE_URL }}
        run: |
          curl --fail-with-body --silent --show-error --get --data-urlencode "branch=$GITHUB_REF_NAME" \
            --output health.json "$FLAKESCOPE_URL/api/v1/health"
          jq '{verdict, reasons, last_green_commit}' health.json
          jq --exit-status .passes health.json

  release:
    needs: gate
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: make release
