name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # An older system in a container keeps the binary running on older C libraries.
          - { os: ubuntu-24.04, container: "rust:1.95.0-bullseye", target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, container: "rust:1.95.0-bullseye", target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    env:
      NAME: harness-tui-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup default 1.95.0
      - run: cargo build --release --locked
      - run: target/release/harness-tui demo --headless
      - name: Pack
        run: |
          mkdir "$NAME"
          cp target/release/harness-tui README.md LICENSE THIRD-PARTY.md "$NAME"
          "$NAME/harness-tui" man > "$NAME/harness-tui.1"
          for shell in bash zsh fish; do
            "$NAME/harness-tui" completions "$shell" > "$NAME/harness-tui.$shell"
          done
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
