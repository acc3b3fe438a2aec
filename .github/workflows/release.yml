name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        # Linux and macOS, each on x86-64 and on Arm.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install
      - name: Build the wheel and the archive
        run: |
          python3 -m venv "$RUNNER_TEMP/python"
          export PATH=$RUNNER_TEMP/python/bin:$PATH
          pip install 'maturin[zig]'
          scripts/release
          pip install --no-index --find-links dist flakescope
          test "$(flakescope --version)" = "flakescope ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist/

  release:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          buildah login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          buildah build --format docker --platform linux/amd64,linux/arm64 --manifest "$image" .
          buildah manifest push --all "$image" "docker://$image"
      - name: Publish the files
        run: |
          sed "s#OWNER/flakescope#$GITHUB_REPOSITORY#" scripts/install > dist/install.sh
          sed -i "s#OWNER/flakescope#${GITHUB_REPOSITORY,,}#" charts/flakescope/values.yaml
          helm package charts/flakescope --destination dist
          gh release create "$GITHUB_REF_NAME" dist/*.* --verify-tag --generate-notes

  wheels:
    needs: release
    runs-on: ubuntu-24.04
    # The package index must list this workflow and environment as a trusted publisher.
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - run: pipx run uv publish dist/*.whl
