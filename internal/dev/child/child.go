// Package child runs the processes that the demo, the tests and the benchmark need.
package child

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a running program whose output is kept.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs command. On Linux it cannot outlive this process.
func Start(command *exec.Cmd) (*Process, error) {
	p := &Process{command: command, exited: make(chan struct{})}
	command.Stdout, command.Stderr, command.SysProcAttr, command.WaitDelay = p, p, attributes(), time.Second
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		if err := command.Wait(); err != nil {
			_, _ = fmt.Fprintln(p, err)
		}
		close(p.exited)
	}()
	return p, nil
}

// Write implements io.Writer for the program's output.
func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output is what the program has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID is the program's process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// Kill ends the program at once and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the program to end, and returns its exit code.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the program's exit code. It kills one that takes too long.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		p.Kill()
	}
	return p.command.ProcessState.ExitCode()
}

// Await polls ready. It fails, with the program's output, if that ends or takes longer than patience.
func (p *Process) Await(ctx context.Context, patience time.Duration, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !ready() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-p.exited:
			return fmt.Errorf("%s ended: %s", p.command.Path, p.Output())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w: %s", p.command.Path, ctx.Err(), p.Output())
		}
	}
	return nil
}

// Ports are taken in turn, so that none is given out twice before its program listens. Each process starts elsewhere.
const firstPort, ports = 12000, 18000

var (
	portOffset = rand.IntN(ports)
	portsTaken atomic.Int32
)

// FreeAddress returns a loopback address that nothing listens on. Its port lies
// below those that the system hands out, so no connection takes it meanwhile.
func FreeAddress() string {
	for {
		port := firstPort + (portOffset+int(portsTaken.Add(1)))%ports
		address := "127.0.0.1:" + strconv.Itoa(port)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}

// Port returns the port of an address.
func Port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// Listening reports whether something accepts connections at address.
func Listening(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
