package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

// processKinds lists the kinds of process that a job starts on a node.
var processKinds = []struct{ title, name string }{
	{"Traefik", "traefik"},
	{"Sidecars", "connect"},
	{"Nomad's executors", "executor"},
	{"Nomad's log collectors", "logmon"},
}

// measureMemory measures the memory of idle services in each layout. It runs once, because the variance is low. Layouts
// run sequentially, because pages shared with another layout's processes would reduce the PSS.
func (b *benchmark) measureMemory(ctx context.Context) (*table, error) {
	repeatGroup := func(group string) []string { return slices.Repeat([]string{group}, initialServiceCount) }
	headings := []string{"PSS", "Services"}
	for _, kind := range processKinds {
		headings = append(headings, kind.title)
	}
	t := newTable(append(headings, "Total", "Of that, relocated pages", "Ratio")...)

	var totals []float64
	for _, l := range []layout{
		handWritten, groupPerService,
		{title: "The same, one in the base group", groups: []string{"traefik"}},
		{title: "One shared group", groups: repeatGroup("shared")},
		{title: "All in the base group", groups: repeatGroup("traefik")},
		singlePool, fullPortPool, fullHostPool, directPool, directHostPool, taggedHostPool,
	} {
		l.fastDeployments = true
		if err := b.withTestbeds(ctx, initialServiceCount, []layout{l}, func(testbeds []*testbed) error {
			cells, total := measureNodeMemory(testbeds[0].node)
			totals = append(totals, total)
			labels := []string{l.title, fmt.Sprint(max(initialServiceCount, l.totalServices))}
			t.addRow(slices.Concat(labels, cells, []string{fmt.Sprintf("%.2f", total/totals[0])})...)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// measureNodeMemory returns table cells with the PSS of each of processKinds, the total PSS, and the size of the
// relocated pages. It also returns the total in MB.
func measureNodeMemory(node *testenv.Node) (cells []string, total float64) {
	var relocated float64
	for _, kind := range processKinds {
		processes := findNodeProcesses(node, kind.name)
		sum := 0.0
		for _, p := range processes {
			sum += p.pss()
			relocated += p.relocatedMemory()
		}
		cells = append(cells, fmt.Sprintf("%.0f MB in %d", sum, len(processes)))
		total += sum
	}
	return append(cells, fmt.Sprintf("%.0f MB", total), fmt.Sprintf("%.0f MB", relocated)), total
}
