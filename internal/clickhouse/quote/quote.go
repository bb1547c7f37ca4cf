// Package quote spells text and names in ClickHouse's SQL. It stands apart from
// the client so that the SQL compiler, which does no I/O, can use it too.
package quote

import "strings"

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "`", "\\`")

// Text returns a string literal.
func Text(text string) string { return "'" + escaper.Replace(text) + "'" }

// Texts returns string literals separated by commas.
func Texts(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Text(text)
	}
	return strings.Join(quoted, ", ")
}

// Name returns an identifier.
func Name(name string) string { return "`" + escaper.Replace(name) + "`" }

// Table returns the name of a table within its database.
func Table(database, name string) string { return Name(database) + "." + Name(name) }

// PartMark is the number that stands for a row of system.parts. A statement adds those up to check an epoch.
const PartMark = "cityHash64(name, hash_of_all_files)"
