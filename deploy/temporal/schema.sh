#!/bin/sh
# Create Temporal's two databases, or bring them up to this version.
set -eu

prepare() {
    sql="temporal-sql-tool --plugin postgres12 --ep postgres --port 5432 --user temporal --db $1"
    $sql create
    $sql setup-schema -v 0.0
    $sql update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

prepare temporal temporal
prepare temporal_visibility visibility
