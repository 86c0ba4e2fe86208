#!/bin/sh
# end-node.sh CLOUD: ends this machine. On EC2, its launch template makes powering off terminate it.

metadata() {
    curl -fsS --noproxy '*' --max-time 10 -H 'Metadata-Flavor: Google' \
        "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance/$1"
}

# The token goes through a pipe, as a command line is public.
delete_itself() {
    zone=$(metadata zone) && name=$(metadata name) &&
        metadata service-accounts/default/token |
        sed 's/.*"access_token": *"\([^"]*\)".*/Authorization: Bearer \1/' |
            curl -fsS --max-time 60 -X DELETE -H @- "https://compute.googleapis.com/compute/v1/$zone/instances/$name"
}

# A Compute Engine machine that is only powered off keeps its disk, which bills.
if [ "$1" = gcp ]; then
    for pause in 5 30 120 300; do
        delete_itself && exit
        sleep "$pause"
    done
fi
shutdown -h now
