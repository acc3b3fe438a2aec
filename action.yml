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
    description: >-
      The workflows to read, one a line, by file, name or id. By default, the one whose run started this one, and on any
      other trigger all.
    default: ${{ github.event.workflow_run.workflow_id }}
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
  sha256:
    description: The checksum that the release's archive must have. By default, the one that is published beside it.
    default: ""
  releases:
    description: A mirror of the releases, which has the files under vVERSION/.
    default: ""

outputs:
  verdict:
    description: new, waiting, excused or green. Empty where the run tested no pull request.
    value: ${{ steps.annotate.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: plan
      name: Install flakescope
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        CONCLUSION: ${{ github.event.workflow_run.conclusion }}
        HEAD_REPOSITORY: ${{ github.event.workflow_run.head_repository.full_name }}
        FLAKESCOPE_SHA256: ${{ inputs.sha256 }}
        RELEASES: ${{ inputs.releases }}
      run: |
        if [[ $CONCLUSION == skipped || $CONCLUSION == action_required ]]; then
          echo "That run had no jobs, so there is nothing to explain."
          exit 0
        fi
        echo "go=true" >> "$GITHUB_OUTPUT"
        # GitHub lets a run that an outsider can start restore a cache, but not save one.
        case $GITHUB_EVENT_NAME in
          pull_request_target | issue_comment) ;;
          workflow_run) [[ $HEAD_REPOSITORY != "$GITHUB_REPOSITORY" ]] || echo "trusted=true" >> "$GITHUB_OUTPUT" ;;
          *) echo "trusted=true" >> "$GITHUB_OUTPUT" ;;
        esac

        command -v flakescope > /dev/null && exit 0
        tool=$RUNNER_TEMP/flakescope-tool
        echo "$tool/bin" >> "$GITHUB_PATH"
        # The script has the version of this action in it.
        export FLAKESCOPE_RELEASES=${RELEASES:-https://github.com/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases/download}
        status=0
        PATH=$tool/bin:$PATH sh "$GITHUB_ACTION_PATH/scripts/install" "$tool/bin" || status=$?
        [[ $status == 3 && -z $FLAKESCOPE_SHA256 ]] || exit "$status"
        echo "::warning::This version has no published binary, so it is compiled. Pin the action to a release to save minutes."
        cd "$GITHUB_ACTION_PATH"
        cargo install --locked --debug --path server --root "$tool" --target-dir "$RUNNER_TEMP/flakescope-build"

    - id: history
      if: steps.plan.outputs.go == 'true' && inputs.database == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/flakescope-history
        key: flakescope-history-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: flakescope-history-
    - id: annotate
      name: Explain the failures
      if: steps.plan.outputs.go == 'true'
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
    - if: always() && steps.plan.outputs.trusted == 'true' && steps.history.outputs.cache-primary-key != ''
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/flakescope-history
        key: ${{ steps.history.outputs.cache-primary-key }}
