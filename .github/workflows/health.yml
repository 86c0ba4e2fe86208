name: drift and health
on:
  schedule: [{cron: "17 6 * * *"}]
  workflow_dispatch:
permissions: {}
jobs:
  health:
    strategy:
      fail-fast: false
      matrix: {stack: [dev, prod]}
    uses: ./.github/workflows/stack.yml # zizmor: ignore[self-repository] actionlint refuses the newer form
    permissions:
      contents: read
      id-token: write # to sign in to the cloud
    with:
      action: health
      stack: ${{ matrix.stack }}
      environment: ${{ matrix.stack }}-health
    secrets:
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
