#!/bin/sh
# pull-image.sh IMAGE: gives a worker that boots beside the head a start on its container image.
# Nothing depends on it. The set-up pulls the image too, and says why if that fails.
command -v docker >/dev/null || exit 0
registry=${1%%/*}
case $registry in
*.dkr.ecr*.amazonaws.com*) helper=ecr-login ;;
*-docker.pkg.dev | *gcr.io) helper=gcloud ;;
*) helper= ;;
esac
config=$(mktemp -d)
if command -v "docker-credential-$helper" >/dev/null; then
    printf '{"credsStore": "%s"}\n' "$helper" >"$config/config.json"
fi
DOCKER_CONFIG=$config docker pull --quiet -- "$1"
rm -r "$config"
