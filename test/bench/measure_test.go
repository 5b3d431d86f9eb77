//go:build linux

// Package bench_test measures the whole product, each row beside a baseline from
// the same run. `make bench` runs it; docs/performance.md explains the rows.
package bench_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
)

func printRow(work, muster, baseline, goal, verdict string) {
	fmt.Printf("%-52s %11s   %-38s %-22s %s\n", work, muster, baseline, goal, verdict)
}

// row prints a row that has a goal, and fails the benchmark if the goal is missed.
func row(b *testing.B, work, muster, baseline, goal string, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		b.Fail()
	}
	printRow(work, muster, baseline, goal, verdict)
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// atMost prints a row whose goal is a time within a multiple of its baseline, and fails the
// benchmark if the goal is missed.
func atMost(b *testing.B, work string, took time.Duration, name string, baseline time.Duration, limit float64) {
	ratio := float64(took) / float64(baseline)
	row(b, work, ms(took), name+": "+ms(baseline), fmt.Sprintf("%.2fx, at most %gx", ratio, limit), ratio <= limit)
}

// compare prints a time as a multiple of its baseline. The row has no goal.
func compare(work string, took time.Duration, name string, baseline time.Duration) {
	printRow(work, ms(took), name+": "+ms(baseline), fmt.Sprintf("%.2fx", float64(took)/float64(baseline)), "")
}

// timed runs a command that must succeed, with its output to the null device.
func timed(b *testing.B, cmd *exec.Cmd) time.Duration {
	b.Helper()
	cmd.Stderr = os.Stderr
	start := time.Now()
	fleettest.Check(b, cmd.Run())
	return time.Since(start)
}

func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// sample times a command as the floor does: seven rounds, with a pause between.
func sample(b *testing.B, command func() *exec.Cmd) time.Duration {
	b.Helper()
	times := make([]time.Duration, 7)
	for i := range times {
		time.Sleep(200 * time.Millisecond)
		times[i] = timed(b, command())
	}
	return median(times)
}

func ping(f *fleettest.Fleet, flags ...string) func() *exec.Cmd {
	return func() *exec.Cmd {
		return f.Command("mco", append([]string{"rpc", "rpcutil", "ping", "--json"}, flags...)...)
	}
}

// startUntilEOF starts a command that prints a line when it is ready and runs until its
// stdin ends. It returns that line, and the function that ends it.
func startUntilEOF(b *testing.B, cmd *exec.Cmd) (line string, stop func()) {
	b.Helper()
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	fleettest.Check(b, err)
	stdout, err := cmd.StdoutPipe()
	fleettest.Check(b, err)
	fleettest.Check(b, cmd.Start())
	stop = func() {
		stdin.Close()
		_, _ = io.Copy(io.Discard, stdout)
		_ = cmd.Wait() // It may have been stopped before.
	}
	b.Cleanup(stop)
	line, err = bufio.NewReader(stdout).ReadString('\n')
	fleettest.Check(b, err)
	return strings.TrimSpace(line), stop
}

func build(b *testing.B, dir string) string {
	b.Helper()
	program := filepath.Join(b.TempDir(), "program")
	cmd := exec.Command("go", "build", "-ldflags", "-s -w", "-o", program, ".")
	cmd.Dir = dir
	timed(b, cmd)
	return program
}

func floor(b *testing.B, nodes int) time.Duration {
	b.Helper()
	out, err := exec.Command(build(b, "floor"), "-nodes", strconv.Itoa(nodes)).Output()
	fleettest.Check(b, err)
	took, err := time.ParseDuration(strings.Join(strings.Fields(string(out)), ""))
	fleettest.Check(b, err)
	return took
}

// memory returns a field of a process's status, such as VmRSS, in bytes.
func memory(pid int, field string) (bytes int64, ok bool) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, found := strings.Cut(string(status), field+":")
	if err != nil || !found {
		return 0, false
	}
	kb, err := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
	return kb << 10, err == nil
}

// These fields of a process's status measure its memory. Private memory is the
// heap, the stacks and other data. Resident memory adds the executable's pages.
const (
	private  = "RssAnon"
	resident = "VmRSS"
)

// memoryOf is memory for a process that must be running.
func memoryOf(b *testing.B, p *fleettest.Process, field string) int64 {
	bytes, ok := memory(p.PID(), field)
	if !ok {
		b.Fatalf("process %d has ended", p.PID())
	}
	return bytes
}

// peakRSS runs a command and returns its largest resident size. The size that
// wait reports would include this process's own at the time of the fork.
func peakRSS(b *testing.B, cmd *exec.Cmd) (peak int64) {
	p := fleettest.Start(b, cmd)
	for ; p.Running(); time.Sleep(5 * time.Millisecond) {
		bytes, _ := memory(p.PID(), "VmHWM")
		peak = max(peak, bytes)
	}
	p.Wait().Expect(0)
	return peak
}

// cpu returns the time that all of a process's threads have run.
func cpu(b *testing.B, pid int) (total time.Duration) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	fleettest.Check(b, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		fleettest.Check(b, err)
		ns, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
		fleettest.Check(b, err)
		total += time.Duration(ns)
	}
	return total
}

// flushDisk writes a fleet's files to disk, so that the writes do not slow what is timed next.
func flushDisk() {
	syscall.Sync()
	time.Sleep(time.Second)
}
