// Package sample is a small catalog and a generated warehouse for it.
package sample

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/metricache/metricache/internal/dev/embedded"
)

// The sample's tenants.
const (
	Tenant      = "7e4a4700-0000-4000-9000-000000000001"
	OtherTenant = "7e4a4700-0000-4000-9000-000000000002"
)

var (
	// Catalog is the sample catalog's YAML.
	//go:embed catalog.yaml
	Catalog []byte
	//go:embed warehouse.sql
	warehouse string
)

// Person returns the id of a person, counting from 1.
func Person(n int) string { return fmt.Sprintf("5a3b1e00-0000-4000-9000-%012d", n) }

// People returns the ids of the people from first to last.
func People(first, last int) (ids []string) {
	for n := first; n <= last; n++ {
		ids = append(ids, Person(n))
	}
	return ids
}

// Load creates a database with so many people, and so many days up to last.
func Load(ctx context.Context, ch *embedded.ClickHouse, database string, people, days int, last time.Time) error {
	if _, err := ch.Query(ctx, "", "CREATE DATABASE "+database+" ENGINE = Atomic"); err != nil {
		return err
	}
	return ch.Script(ctx, database, warehouse,
		"param_people="+strconv.Itoa(people), "param_days="+strconv.Itoa(days), "param_last="+last.Format(time.DateOnly))
}

// Rebuild does what dbt does: it builds the table aside, with every value one higher, and swaps it in.
func Rebuild(ctx context.Context, ch *embedded.ClickHouse, database, table string) error {
	return ch.Script(ctx, database, fmt.Sprintf(`CREATE TABLE %[1]s_aside AS %[1]s;
INSERT INTO %[1]s_aside SELECT * REPLACE (value + 1 AS value) FROM %[1]s;
EXCHANGE TABLES %[1]s AND %[1]s_aside;
DROP TABLE %[1]s_aside SYNC`, table))
}
