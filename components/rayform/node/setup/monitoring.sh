#!/usr/bin/env bash
# Unpacks Prometheus and Grafana where they are missing. Their packages would start services on every interface.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

GRAFANA=11.6.0
[[ ! -e $STATE/monitoring/done ]] || exit 0
mkdir -p "$STATE/monitoring/grafana-home"
cd "$STATE/monitoring"

if ! command -v prometheus >/dev/null; then
    apt_install ca-certificates curl
    attempt "downloading Prometheus" retry apt-get download -qq prometheus
    dpkg -x prometheus_*.deb prometheus-home
fi

fetch_grafana() {
    local url
    url="https://dl.grafana.com/oss/release/grafana-$GRAFANA.linux-$(dpkg --print-architecture).tar.gz"
    curl -fsSL --connect-timeout 10 -o grafana.tar.gz "$url" &&
        sha256sum --check --quiet <<<"$(curl -fsSL "$url.sha256" | cut -c1-64)  grafana.tar.gz" &&
        tar -xzf grafana.tar.gz --strip-components=1 -C grafana-home
}
command -v grafana || command -v grafana-server || fetch_grafana || echo "Grafana could not be downloaded."
touch ./done
