package insight

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/metricache/metricache/internal/dev/embedded"
	"github.com/metricache/metricache/internal/dev/sample"
	"github.com/metricache/metricache/internal/metric"
)

// Stranger is an address that has observations, copies of person 1's, but at first belongs to nobody.
const Stranger = "stranger@sample.test"

//go:embed reshape.sql
var reshapeSQL string

// swapSQL builds a table aside from a SELECT and swaps it in, as dbt does.
const swapSQL = `
CREATE TABLE %[1]s_aside AS %[1]s;
INSERT INTO %[1]s_aside %[2]s;
EXCHANGE TABLES %[1]s AND %[1]s_aside;
DROP TABLE %[1]s_aside SYNC`

// addressedSQL puts addresses in the place of people's ids. It also gives commits their day as a subject, for a second
// distinct count, but leaves out a third of the people in each month.
const addressedSQL = `
SELECT * EXCEPT (seat, address) REPLACE (
    address AS entity_id,
    if(measure_key = 'commits' AND (seat + toMonth(metric_date)) %% 3 > 0, toString(metric_date), subject_key) AS subject_key)
FROM (
    SELECT *, toUInt32(right(entity_id, 12)) AS seat,
        arrayJoin(arrayConcat([format('user{}@sample.test', seat)], if(seat = 1, [%s], []))) AS address
    FROM %s
)`

// Reshape turns a database that sample.Load made for so many people into one that a Server can read.
func Reshape(ctx context.Context, ch *embedded.ClickHouse, database string, people int) error {
	for _, table := range []string{CodeTable, SupportTable} {
		rows := fmt.Sprintf(addressedSQL, quote(Stranger), table)
		if err := ch.Script(ctx, database, fmt.Sprintf(swapSQL, table, rows)); err != nil {
			return err
		}
	}
	idPrefix := sample.Person(0)[:24]
	return ch.Script(ctx, database, reshapeSQL, "param_id_prefix="+idPrefix, fmt.Sprint("param_people=", people))
}

// Address is the e-mail address that a person's observations carry. People count from 1, as in package sample.
func Address(person int) string { return fmt.Sprintf("user%d@sample.test", person) }

func account(person int) string { return fmt.Sprint("acct-", person) }

// RebuildObservations swaps in a copy of a table such as CodeTable, with every value one higher.
func (s *Server) RebuildObservations(ctx context.Context, table string) error {
	return sample.Rebuild(ctx, s.options.ClickHouse, s.options.Database, table)
}

// MoveAccount gives the account that one person started with, and so its observations, to another.
// It swaps identity_persons.
func (s *Server) MoveAccount(ctx context.Context, from, to int) error {
	rows := fmt.Sprintf("SELECT * FROM identity_persons UNION ALL SELECT count() + 1, %s, toUUID(%s) FROM identity_persons",
		quote(account(from)), quote(sample.Person(to)))
	return s.run(ctx, fmt.Sprintf(swapSQL, "identity_persons", rows))
}

// AddIdentityInput ties a new address, such as Stranger, to the account that a person started with.
// It inserts into identity_inputs. Adding the same address again replaces the tie.
func (s *Server) AddIdentityInput(ctx context.Context, address string, person int) error {
	return s.run(ctx, fmt.Sprintf("INSERT INTO identity_inputs VALUES (%s, %s)", quote(address), quote(account(person))))
}

// ChangeDepartment moves a person to a cohort, such as "team 1". It swaps class_people.
func (s *Server) ChangeDepartment(ctx context.Context, person int, department string) error {
	rows := fmt.Sprintf("SELECT tenant_id, email, if(email = %s, %s, department) FROM class_people",
		quote(Address(person)), quote(department))
	return s.run(ctx, fmt.Sprintf(swapSQL, "class_people", rows))
}

// AddAbsence records a leave of a person of the sample's first tenant. It inserts into class_person_absences.
func (s *Server) AddAbsence(ctx context.Context, person int, leave metric.Span) error {
	return s.run(ctx, fmt.Sprintf("INSERT INTO class_person_absences VALUES (%s, %s, %s, %s)",
		quote(sample.Tenant), quote(Address(person)), quote(leave.From), quote(leave.To)))
}

func (s *Server) run(ctx context.Context, script string) error {
	return s.options.ClickHouse.Script(ctx, s.options.Database, script)
}
