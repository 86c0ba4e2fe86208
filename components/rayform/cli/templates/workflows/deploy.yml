name: deploy
on:
  push: {branches: [main]}
  workflow_dispatch:
permissions: {}
jobs:
  dev:
    uses: ./.github/workflows/stack.yml # zizmor: ignore[self-repository] actionlint refuses the newer form
    permissions:
      contents: read
      id-token: write # to sign in to the cloud
    with:
      action: deploy
      stack: dev
      environment: dev
    secrets:
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
  prod:
    needs: dev
    uses: ./.github/workflows/stack.yml # zizmor: ignore[self-repository] actionlint refuses the newer form
    permissions:
      contents: read
      id-token: write # to sign in to the cloud
    with:
      action: deploy
      stack: prod
      environment: prod
    secrets:
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
