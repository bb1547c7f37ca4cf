package config

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestManualListsExactlyTheFlags(t *testing.T) {
	table := "| Flag | Default | Meaning |\n|---|---|---|\n"
	for _, flag := range kong.Must(&Config{}, kong.NoDefaultHelp()).Model.Flags {
		value := ""
		if flag.Default != "" {
			value = "`" + flag.Default + "`"
		}
		table += fmt.Sprintf("| `--%s` | %s | %s |\n", flag.Name, value, flag.Help)
	}
	manual, err := os.ReadFile("../docs/configuration.md")
	if err != nil || !strings.Contains(string(manual), table+"\n") {
		t.Errorf("docs/configuration.md should have this table (%v):\n%s", err, table)
	}
}
