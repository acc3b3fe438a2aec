# Stores each job's reports in a shared database, and comments from the job itself. Forks get no secrets, so they
# need comment.yml or a server.
name: e2e

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

jobs:
  e2e:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: make test-e2e
      - if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        uses: OWNER/flakescope@v0.1.0
        with:
          reports: _artifacts/**/*.xml
          outcome: ${{ job.status }}
          database: ${{ secrets.FLAKESCOPE_DB }}
          post: true
