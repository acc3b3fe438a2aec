# The workflow that flakescope.toml dispatches. It goes in .github/workflows/.
name: e2e
# With the name in its title, the run can be found on a server that does not say which one it started.
run-name: e2e ${{ inputs.suite }} ${{ inputs.mode }} ${{ inputs.name }}

on:
  workflow_dispatch:
    inputs:
      suite: { description: The suite to run, required: true }
      mode: { description: How the provider is installed, type: choice, options: [managed, self-hosted] }
      region: { description: Where the cluster is made, default: westus2 }
      name: { description: The cluster's name, required: true }
      commit: { description: The commit to test }
      focus: { description: Only the specs that match this }

permissions:
  contents: read

jobs:
  e2e:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    env:
      SUITE: ${{ inputs.suite }}
      PROVISION_MODE: ${{ inputs.mode }}
      AZURE_LOCATION: ${{ inputs.region }}
      CLUSTER_NAME: ${{ inputs.name }}
      FOCUS: ${{ inputs.focus }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.commit }}
          persist-credentials: false
      - name: Create the cluster
        run: make create-cluster
      - name: Run the suite
        run: go test -v -timeout 2h "./test/suites/$SUITE/..." --ginkgo.vv --ginkgo.focus="$FOCUS"
      # Also when flakescope cancels the run.
      - name: Delete the cluster
        if: always()
        run: make delete-cluster
