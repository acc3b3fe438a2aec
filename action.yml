name: flakescope
description: Tells a contributor whether a red check was their change, in the job summary and in one comment.
branding:
  icon: activity
  color: blue

inputs:
  token:
    description: Reads the workflow runs, and posts the comment.
    default: ${{ github.token }}
  post:
    description: Post the comment. Without it, only the job summary is written.
    default: "false"
  dry-run:
    description: Only print what would be posted.
    default: "false"
  fail-on-new:
    description: Fail this step where a failure may be the change's doing.
    default: "false"
  workflows:
    description: The workflows to read, one a line, by file or by name. By default, the one that started this run.
    default: ${{ github.event.workflow_run.name }}
  days:
    description: How many days of runs to read.
    default: "14"
  reports:
    description: This job's reports, one path or glob a line, to store in place of reading GitHub. Needs `database`.
    default: ""
  outcome:
    description: With `reports`, the job's own outcome, so that a job without reports is not missed. Pass job.status.
    default: ""
  dimensions:
    description: With `reports`, what tells this leg of a matrix from the others, one KEY=VALUE a line.
    default: ""
  shard:
    description: With `reports`, which shard of the job this is, as INDEX/TOTAL.
    default: ""
  database:
    description: A postgres:// URL. By default, a SQLite file in the Actions cache.
    default: ""

outputs:
  verdict:
    description: new, waiting, excused or green. Empty where the run is not of a pull request.
    value: ${{ steps.annotate.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: binary
      name: Look for flakescope
      shell: bash
      run: |
        if ! command -v flakescope > /dev/null; then
          cd "$GITHUB_ACTION_PATH"
          echo "sources=$(find . -type f -not -path './.git/*' | sort | git hash-object --stdin-paths | git hash-object --stdin)" >> "$GITHUB_OUTPUT"
          echo "$RUNNER_TEMP/flakescope-tool/bin" >> "$GITHUB_PATH"
        fi
    - id: built
      if: steps.binary.outputs.sources != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/flakescope-tool
        key: flakescope-tool-${{ runner.os }}-${{ runner.arch }}-${{ steps.binary.outputs.sources }}
    - name: Build flakescope
      if: steps.binary.outputs.sources != '' && steps.built.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        cargo install --locked --path server --root "$RUNNER_TEMP/flakescope-tool" --target-dir "$RUNNER_TEMP/flakescope-build"
    - if: steps.binary.outputs.sources != '' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/flakescope-tool
        key: ${{ steps.built.outputs.cache-primary-key }}

    - id: history
      if: inputs.database == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/flakescope-history
        key: flakescope-history-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: flakescope-history-
    - id: annotate
      name: Explain the failures
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        DATABASE: ${{ inputs.database }}
        DAYS: ${{ inputs.days }}
        DIMENSIONS: ${{ inputs.dimensions }}
        DRY_RUN: ${{ inputs.dry-run }}
        FAIL_ON_NEW: ${{ inputs.fail-on-new }}
        OUTCOME: ${{ inputs.outcome }}
        POST: ${{ inputs.post }}
        REPORTS: ${{ inputs.reports }}
        SHARD: ${{ inputs.shard }}
        WORKFLOWS: ${{ inputs.workflows }}
      run: |
        mkdir -p "$RUNNER_TEMP/flakescope-history"
        export FLAKESCOPE_DB="${DATABASE:-$RUNNER_TEMP/flakescope-history/flakescope.db}"
        if [[ -z $REPORTS ]]; then
          ingest=(github "$GITHUB_REPOSITORY" --days "$DAYS")
          while read -r name; do [[ -z $name ]] || ingest+=("--workflow=$name"); done <<< "$WORKFLOWS"
        elif [[ -n $DATABASE ]]; then
          ingest=(junit ${OUTCOME:+"--outcome=$OUTCOME"} ${SHARD:+"--shard=$SHARD"})
          while read -r pair; do [[ -z $pair ]] || ingest+=("--dim=$pair"); done <<< "$DIMENSIONS"
          ingest+=(--)
          while read -r path; do [[ -z $path ]] || ingest+=("$path"); done <<< "$REPORTS"
        else
          echo "::error::The input reports needs the input database, or each job would see only its own results."
          exit 2
        fi
        flakescope ingest "${ingest[@]}"

        annotate=(annotate --format json)
        [[ $POST != true ]] || annotate+=(--post)
        [[ $DRY_RUN != true ]] || annotate+=(--dry-run)
        status=0
        answer=$(flakescope "${annotate[@]}") || status=$?
        echo "verdict=$(jq -r .verdict <<< "$answer")" >> "$GITHUB_OUTPUT"
        # As one line of JSON, so that nothing in it is taken for a workflow command.
        [[ $DRY_RUN != true ]] || jq .comment <<< "$answer"
        case $status in
          0 | 3) ;;
          1) [[ $FAIL_ON_NEW != true ]] ;;
          *) exit "$status" ;;
        esac
    # Also after a failure: a first reading that met the rate limit goes on from here next time.
    - if: always() && steps.history.outputs.cache-primary-key != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/flakescope-history
        key: ${{ steps.history.outputs.cache-primary-key }}
