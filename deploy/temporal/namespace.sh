#!/bin/sh
# Create a namespace for Surefoot, unless it exists, and register its search attribute.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}

# A server that has just started, or has just made a namespace, refuses for a few seconds.
patiently() {
    for _ in $(seq 60); do
        "$@" >/dev/null 2>&1 && return
        sleep 2
    done
    "$@"
}

create_namespace() {
    temporal operator namespace describe --namespace "$namespace" ||
        temporal operator namespace create --namespace "$namespace" --retention 30d
}

patiently create_namespace
patiently temporal operator search-attribute create --namespace "$namespace" \
    --name SurefootWaiting --type Bool
echo "Namespace $namespace is ready."
