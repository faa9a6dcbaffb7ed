package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

// megabyte is the unit of Nomad's task memory setting, in bytes.
const megabyte = 1 << 20

// readProcField returns the value of the "name: value" line in the file at path, or "" if the process has exited.
func readProcField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// proc is the directory of a process in /proc.
type proc string

func newProc(pid int) proc { return proc(fmt.Sprint("/proc/", pid)) }

func (p proc) path(file string) string { return filepath.Join(string(p), file) }

func (p proc) readMegabytes(file, name string) (kilobytes float64) {
	_, _ = fmt.Sscan(readProcField(p.path(file), name), &kilobytes)
	return kilobytes / 1024
}

// pss returns the proportional set size in MB, which divides each shared page among the processes that map it.
func (p proc) pss() float64 { return p.readMegabytes("smaps_rollup", "Pss") }

// anonymousMemory returns the resident memory in MB that is not file-backed, and so cannot be reclaimed under a limit.
func (p proc) anonymousMemory() float64 { return p.readMegabytes("status", "RssAnon") }

// relocatedMemory returns the size in MB of the read-only pages that the dynamic loader has modified, which processes
// cannot share.
func (p proc) relocatedMemory() (megabytes float64) {
	text, _ := os.ReadFile(p.path("smaps"))
	readOnly := false
	for line := range strings.Lines(string(text)) {
		var kilobytes float64
		if fields := strings.Fields(line); !strings.HasSuffix(fields[0], ":") {
			readOnly = fields[1] == "r--p"
		} else if _, err := fmt.Sscanf(line, "Anonymous: %f", &kilobytes); err == nil && readOnly {
			megabytes += kilobytes / 1024
		}
	}
	return megabytes
}

func (p proc) peakMemory() float64 { return p.readMegabytes("status", "VmHWM") }

// peakMemoryWithChildren returns the maximum peakMemory of p and its children, because p may be an nsenter wrapper.
func (p proc) peakMemoryWithChildren() float64 {
	peak := p.peakMemory()
	for _, child := range p.children() {
		peak = max(peak, child.peakMemory())
	}
	return peak
}

// cpuTime returns the total CPU time of the process's threads.
func (p proc) cpuTime() (total time.Duration) {
	threads, _ := filepath.Glob(p.path("task/*/schedstat"))
	for _, path := range threads {
		var threadTime time.Duration
		text, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(text), &threadTime)
		total += threadTime
	}
	return total
}

// cpuTimeWithChildren returns the cpuTime of p and its children, because p may be an nsenter wrapper.
func (p proc) cpuTimeWithChildren() time.Duration {
	total := p.cpuTime()
	for _, child := range p.children() {
		total += child.cpuTime()
	}
	return total
}

// sharesNetwork reports whether two processes are in one network namespace, as the tasks of a bridge group are.
func (p proc) sharesNetwork(other proc) bool {
	namespace, err := os.Readlink(p.path("ns/net"))
	otherNamespace, _ := os.Readlink(other.path("ns/net"))
	return err == nil && namespace == otherNamespace
}

func (p proc) children() (children []proc) {
	threads, _ := filepath.Glob(p.path("task/*/children"))
	for _, path := range threads {
		pids, _ := os.ReadFile(path)
		for pid := range strings.FieldsSeq(string(pids)) {
			children = append(children, proc("/proc/"+pid))
		}
	}
	return children
}

// findDescendants returns the descendants of p whose executable name or first argument equals name.
func (p proc) findDescendants(name string) (found []proc) {
	for _, child := range p.children() {
		text, _ := os.ReadFile(child.path("cmdline"))
		args := append(strings.Split(string(text), "\x00"), "")
		if slices.Contains([]string{filepath.Base(args[0]), args[1]}, name) {
			found = append(found, child)
		}
		found = append(found, child.findDescendants(name)...)
	}
	return found
}

// findNodeProcesses returns the processes started by the Nomad client of node that match name.
func findNodeProcesses(node *testenv.Node, name string) []proc {
	return newProc(node.Nomad.PID()).findDescendants(name)
}
