name: nightly job
on:
  schedule: [{cron: "23 2 * * *"}]
  workflow_dispatch:
permissions: {}
jobs:
  job:
    # The variable names a stack whose spec has a `job`.
    if: vars.RAYFORM_NIGHTLY_STACK != ''
    uses: ./.github/workflows/stack.yml # zizmor: ignore[self-repository] actionlint refuses the newer form
    permissions:
      contents: read
      id-token: write # to sign in to the cloud
    with:
      action: job
      stack: ${{ vars.RAYFORM_NIGHTLY_STACK }}
      environment: ${{ vars.RAYFORM_NIGHTLY_STACK }}
    secrets:
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
