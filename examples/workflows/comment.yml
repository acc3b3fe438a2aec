# Comments on pull requests with no server. It serves forks too: it runs on the default branch, and reads a pull
# request's reports without checking its code out.
name: flakescope

on:
  workflow_run:
    workflows: [e2e]
    types: [completed]

permissions:
  actions: read
  checks: read
  pull-requests: write

concurrency:
  group: flakescope-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/flakescope@main
        with:
          post: true
