package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
)

// nginx starts a proxy_cache, keyed on the body, in front of the uncached server.
func (b *bench) nginx() (url string, stop func()) {
	dir, address := must(os.MkdirTemp("", "metricache-nginx-")), child.FreeAddress()
	check(os.Chmod(dir, 0o755)) // as root, its workers run as another user
	config := fmt.Sprintf(`daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 10000000; client_body_buffer_size 64k;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  proxy_cache_path cache keys_zone=replies:16m;
  server {
    listen %s;
    location / {
      proxy_pass %s; proxy_buffer_size 16k; proxy_buffers 8 64k;
      proxy_cache replies; proxy_cache_methods POST; proxy_cache_key $request_body; proxy_cache_valid 200 1h;
      add_header X-Cache $upstream_cache_status;
    }
  }
}`, address, b.uncached.URL)
	check(os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx"
	}
	process := must(child.Start(exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")))
	check(process.Await(b.ctx, 10*time.Second, func() bool { return child.Listening(address) }))
	return "http://" + address, func() { process.Stop(); _ = os.RemoveAll(dir) }
}

// measureYardsticks times the two queries that the targets are stated in.
func (b *bench) measureYardsticks() {
	for b.sql("SELECT count() FROM system.merges") != "0" { // a merge would take a core and move epochs
		time.Sleep(time.Second)
	}
	tables := "database = '" + *database + "' AND name IN ('" + strings.Join(b.screens.tables, "', '") + "')"
	largest, month := b.sql("SELECT name FROM system.tables WHERE "+tables+" ORDER BY total_rows DESC LIMIT 1"), b.screens.days(30, 0)
	scan := fmt.Sprintf("SELECT entity_id, measure_key, sum(value), count(value) FROM %s.%s WHERE tenant_id = '%s' AND source_key = '%s' "+
		"AND entity_type = 'person' AND metric_date BETWEEN '%s' AND '%s' GROUP BY entity_id, measure_key FORMAT Native",
		*database, largest, b.screens.tenant, b.sql("SELECT source_key FROM "+largest+" LIMIT 1"), month.From, month.To)
	url := "http://" + b.clickhouse.HTTP + "/"
	b.scan = time.Duration(load{url: url, bodies: slices.Repeat([][]byte{[]byte(scan)}, 31), inFlight: 1}.run().millis(0.5) * float64(time.Millisecond))
	b.tablesReads = load{url: url, bodies: [][]byte{[]byte("SELECT uuid FROM system.tables WHERE " + tables)}, inFlight: 64, length: length()}
	fmt.Printf("%d people, %s rows, ClickHouse %s, %d cores. Reference scan: %.1f ms. Reads of system.tables, 64 in flight: %.0f a second.\n",
		len(b.screens.people), b.sql("SELECT sum(total_rows) FROM system.tables WHERE "+tables), b.sql("SELECT version()"), runtime.NumCPU(), b.scan.Seconds()*1000, b.tablesReads.run().rate())
}

func length() time.Duration { return time.Duration(*seconds * float64(time.Second)) }
