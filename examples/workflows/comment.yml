# Comments on pull requests with no server. It serves forks too: it runs on the default branch, and reads a pull
# request's reports without checking its code out.
name: flakescope

on:
  workflow_run:
    # The `name:` of your test workflow.
    workflows: [e2e]
    types: [completed]
  # The history is kept in a cache, which a run that follows a fork's cannot save. These two triggers can, so each
  # comment has at most an hour of runs to catch up with. Start the workflow by hand once, to fill the cache.
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  actions: read
  checks: read
  contents: read
  pull-requests: write

concurrency:
  group: flakescope-${{ github.event.workflow_run.head_sha || 'history' }}

jobs:
  comment:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/flakescope@v0.1.0
        with:
          # The file of that workflow.
          workflows: e2e.yaml
          post: true
