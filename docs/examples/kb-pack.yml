# Publishes this repository's pack every night, where `kb pull OWNER/REPO` finds it: as kb.pack in the release kb-pack.
# Copy to .github/workflows/ on the default branch, and put kb's repository in the place of OWNER/issue-kb.
name: kb pack

on:
  schedule:
    - cron: "47 2 * * *"
  workflow_dispatch:
    inputs:
      full:
        description: Read every thread again, to drop the deleted ones
        type: boolean

permissions:
  contents: write # for the release
  discussions: read
  issues: read
  pull-requests: read

concurrency: kb-pack

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    env:
      KB_HOME: .kb
    steps:
      - uses: actions/cache/restore@v4
        with:
          path: .kb
          key: pack-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: pack-

      # Installs kb and syncs. Without a cache it starts from the last published pack.
      - id: kb
        uses: OWNER/issue-kb@main
        timeout-minutes: 330

      - name: Pack and publish
        env:
          FULL: ${{ inputs.full }}
          GH_REPO: ${{ github.repository }}
          GITHUB_TOKEN: ${{ github.token }}
          KB: ${{ steps.kb.outputs.kb }}
        run: |
          if [ "$FULL" = true ]; then "$KB" sync "$GH_REPO" --full; fi
          "$KB" pack --repo "$GH_REPO" -o kb.pack
          # A prerelease, so that it never becomes the project's latest release.
          gh release view kb-pack >/dev/null 2>&1 ||
            gh release create kb-pack --prerelease --title "Searchable issues" --notes "Get them with \`kb pull $GH_REPO\`."
          gh release upload kb-pack kb.pack --clobber

      # Also after a failure or a timeout: the next run goes on from there.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .kb
          key: pack-${{ github.run_id }}-${{ github.run_attempt }}
