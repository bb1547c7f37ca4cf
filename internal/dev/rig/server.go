// Package rig drives the real metricache binary, with stand-ins for the systems around it.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/metricache/metricache/internal/dev/child"
)

// Build compiles the server into dir and returns its path.
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "metricache")
	arguments := append(append([]string{"build", "-o", binary}, flags...), "github.com/metricache/metricache/cmd/metricache")
	if output, err := exec.CommandContext(ctx, "go", arguments...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the server (run this from a clone): %w\n%s", err, output)
	}
	return binary, nil
}

// Server is a running metricache.
type Server struct {
	*child.Process
	URL, Admin string
}

var serving = regexp.MustCompile(`"listen":"[^"]*:(\d+)","admin":"[^"]*:(\d+)"`)

// Serve starts the binary on free loopback ports and waits until it listens.
func Serve(ctx context.Context, binary string, flags ...string) (*Server, error) {
	return Launch(ctx, exec.Command(binary, append([]string{"serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"}, flags...)...))
}

// Launch runs a serve command and waits until it listens.
func Launch(ctx context.Context, command *exec.Cmd) (*Server, error) {
	process, err := child.Start(command)
	if err != nil {
		return nil, err
	}
	var ports []string
	if err := process.Await(ctx, 20*time.Second, func() bool { ports = serving.FindStringSubmatch(process.Output()); return ports != nil }); err != nil {
		process.Kill()
		return nil, err
	}
	return &Server{process, "http://127.0.0.1:" + ports[1], "http://127.0.0.1:" + ports[2]}, nil
}

// Reply is a complete HTTP response.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	Took   time.Duration
}

// Cache is the Cache-Status header without our name.
func (r Reply) Cache() string {
	return strings.TrimPrefix(r.Header.Get("Cache-Status"), "metricache; ")
}

var client = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}

// Do sends a request. headers are names and values in turn; an empty value removes the header.
func Do(ctx context.Context, method, url string, body []byte, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	began := time.Now()
	response, err := client.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, content, time.Since(began)}, err
}

// Post sends a metric-results request.
func (s *Server) Post(ctx context.Context, body []byte, headers ...string) (Reply, error) {
	return Do(ctx, http.MethodPost, s.URL+"/v1/metric-results", body, headers...)
}

// Metric adds up the series of a name whose labels contain each of the given texts.
func (s *Server) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	reply, err := Do(ctx, http.MethodGet, s.Admin+"/metrics", nil)
	for line := range strings.Lines(string(reply.Body)) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum, err
}

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// PeakMiB is the most memory that the server has held, or 0 where the system does not say.
func (s *Server) PeakMiB() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	match := peakResident.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kibibytes, _ := strconv.Atoi(string(match[1]))
	return kibibytes >> 10
}

// Redis starts a real server, such as redis-server or valkey-server, that keeps its files in dir.
func Redis(ctx context.Context, program, dir, address string, arguments ...string) (*child.Process, error) {
	config := filepath.Join(dir, child.Port(address)+".conf") // Sentinel needs a file that it can rewrite
	if err := os.WriteFile(config, []byte("bind 127.0.0.1\nport "+child.Port(address)+"\n"), 0o600); err != nil {
		return nil, err
	}
	command := exec.Command(program, append([]string{config}, arguments...)...)
	command.Dir = dir
	process, err := child.Start(command)
	if err != nil {
		return nil, err
	}
	return process, process.Await(ctx, 10*time.Second, func() bool { return child.Listening(address) })
}
