package embedded

import (
	"context"
	"fmt"
	"strings"

	"github.com/metricache/metricache/internal/dev/child"
)

// ClusterName is that of the cluster in Cluster's configuration.
const ClusterName = "main"

// Cluster returns the element of config.xml for a cluster. Each shard is its replicas' native addresses.
func Cluster(shards ...[]string) string {
	var members strings.Builder
	for _, replicas := range shards {
		members.WriteString("<shard>")
		for _, address := range replicas {
			members.WriteString("<replica><host>127.0.0.1</host><port>" + child.Port(address) + "</port></replica>")
		}
		members.WriteString("</shard>")
	}
	return "<remote_servers><" + ClusterName + ">" + members.String() + "</" + ClusterName + "></remote_servers>"
}

// Rows are dealt out by all of their columns, so that an entity has some on every shard.
const distributeSQL = `CREATE TABLE %[1]s_local AS %[1]s;
INSERT INTO %[1]s_local SELECT * FROM %[1]s WHERE cityHash64(toString(tuple(*))) %% %[2]d = %[3]d;
DROP TABLE %[1]s SYNC;
OPTIMIZE TABLE %[1]s_local FINAL;
CREATE TABLE %[1]s AS %[1]s_local ENGINE = Distributed(` + ClusterName + `, currentDatabase(), %[1]s_local)`

// Distribute turns a database that every shard has in full into one of Distributed tables with the same rows.
func Distribute(ctx context.Context, database string, shards ...*ClickHouse) error {
	for i, shard := range shards {
		tables, err := shard.Query(ctx, database, "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'MergeTree'")
		if err != nil {
			return err
		}
		for table := range strings.FieldsSeq(tables) {
			if err := shard.Script(ctx, database, fmt.Sprintf(distributeSQL, table, len(shards), i)); err != nil {
				return err
			}
		}
	}
	return nil
}
