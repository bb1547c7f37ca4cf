package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/ebitengine/purego"
)

const (
	engineVersion = "26.7.3-stable.1"
	// libraryVariable tells a copy of this program to be the engine.
	libraryVariable = "METRICACHE_EMBEDDED_LIBRARY"
)

var enginePackages = map[string]string{
	"linux/amd64": "@chdb/lib-linux-x64-gnu", "linux/arm64": "@chdb/lib-linux-arm64-gnu",
	"darwin/amd64": "@chdb/lib-darwin-x64", "darwin/arm64": "@chdb/lib-darwin-arm64",
}

// engineCommand returns a command that runs this very program as the engine.
func engineCommand(ctx context.Context, progress io.Writer) (*exec.Cmd, error) {
	library, err := install(ctx, progress)
	if err != nil {
		return nil, fmt.Errorf("install the embedded ClickHouse (this needs npm, or a clickhouse on PATH): %w", err)
	}
	self, err := os.Executable()
	command := exec.Command(self)
	command.Env = append(os.Environ(), libraryVariable+"="+library)
	return command, err
}

// install returns the path of the engine's library in the user's cache.
func install(ctx context.Context, progress io.Writer) (string, error) {
	name := enginePackages[runtime.GOOS+"/"+runtime.GOARCH]
	if name == "" {
		return "", errors.New("its makers publish none for this system")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := filepath.Join(cache, "metricache", "clickhouse-"+engineVersion)
	library := filepath.Join(home, "node_modules", name, "libchdb.so")
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	if err := os.MkdirAll(filepath.Dir(home), 0o750); err != nil {
		return "", err
	}
	// Installed aside and renamed, so that neither Ctrl-C nor a second installer leaves half of it.
	aside, err := os.MkdirTemp(filepath.Dir(home), "installing-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(aside)
	_, _ = fmt.Fprintf(progress, "Installing %s@%s into %s, once ", name, engineVersion, home)
	var output []byte
	done := make(chan error)
	go func() {
		var err error
		output, err = exec.CommandContext(ctx, "npm", "install", "--no-save", "--no-audit", "--ignore-scripts", "--prefix", aside, name+"@"+engineVersion).CombinedOutput()
		done <- err
	}()
	for waiting := true; waiting; {
		select {
		case err = <-done:
			waiting = false
		case <-time.After(time.Second):
			_, _ = fmt.Fprint(progress, ".")
		}
	}
	_, _ = fmt.Fprintln(progress)
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	err = os.Rename(aside, home)
	if _, missing := os.Stat(library); missing != nil {
		return "", errors.Join(err, missing)
	}
	return library, nil
}

// Any program that imports this package can be the engine, test binaries included.
func init() {
	if library := os.Getenv(libraryVariable); library != "" {
		_, _ = fmt.Fprintln(os.Stderr, runEngine(library))
		os.Exit(1)
	}
}

// runEngine serves with the config.xml of the working directory. It returns only on failure.
func runEngine(library string) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return err
	}
	var setSignalHandlers func(enabled int32)
	var run func(count int32, arguments **byte) uintptr
	var failure func(result uintptr) string
	purego.RegisterLibFunc(&setSignalHandlers, handle, "chdb_set_signal_handlers_enabled")
	purego.RegisterLibFunc(&run, handle, "chdb_query_cmdline")
	purego.RegisterLibFunc(&failure, handle, "chdb_result_error")
	setSignalHandlers(0)           // Go's runtime needs its own
	signal.Ignore(syscall.SIGPIPE) // or a client that hangs up would end the server
	// The ports stay open for as long as a statement runs, hence the endless one.
	const keepListening = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; " +
		"SELECT sleepEachRow(2) FROM system.zeros SETTINGS max_block_size = 1 FORMAT Null"
	var arguments []*byte
	for _, argument := range []string{"clickhouse", "--path=data", "--query=" + keepListening} {
		arguments = append(arguments, &append([]byte(argument), 0)[0])
	}
	result := run(int32(len(arguments)), &arguments[0])
	runtime.KeepAlive(arguments)
	return errors.New(failure(result))
}
