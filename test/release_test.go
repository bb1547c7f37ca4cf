//go:build release

package test

// This check compiles every dependency again with the release's flags, so it runs only from .ci/run.

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/metricache/metricache/internal/dev/rig"
)

func TestInstalledAndReleasedBinariesRunOutsideTheCheckout(t *testing.T) {
	w := newWorld(t)
	dir, name := t.TempDir(), "metricache-test-"+runtime.GOOS+"-"+runtime.GOARCH
	t.Setenv("GOBIN", dir)
	w.tool("go", "install", "../cmd/metricache")
	w.tool("../deploy/release", "test", runtime.GOOS+"/"+runtime.GOARCH)
	w.tool("tar", "-xzf", "../dist/"+name+".tar.gz", "-C", dir)
	w.must(errors.Join(os.Remove("../dist/"+name+".tar.gz"), os.Remove("../dist/metricache-test.sha256")))
	t.Chdir(dir)
	w.contains(w.tool(filepath.Join(dir, name, "metricache"), "version"), "metricache test go1.")
	for _, path := range []string{"metricache", name + "/metricache"} {
		w.adopt(rig.Serve(t.Context(), filepath.Join(dir, path), append(w.flags(), "--redis-url=memory")...)).caches()
	}
}
