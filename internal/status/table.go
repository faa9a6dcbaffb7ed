package status

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// WriteTable writes the report as text. withInstances adds the instances and the note of each route.
func (r Report) WriteTable(out io.Writer, withInstances bool) error {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if len(r.Pools) == 0 {
		t.writeRow(fmt.Sprintf("The job %q in the namespace %q has no pool.", r.Job, r.Namespace))
	}
	for i, p := range r.Pools {
		if i > 0 {
			t.writeRow()
		}
		t.writeRow(fmt.Sprintf("Pool %s, generation %d", p.Name, p.Generation))
		for _, problem := range p.Problems {
			t.writeRow("Problem: " + problem)
		}
		t.writeNodes(p.Nodes)
		t.writeRoutes(p.Routes)
		for _, route := range p.Routes {
			if withInstances {
				t.writeInstances(route)
			}
		}
		t.writeCertificates(p.Certificates)
	}
	return t.Flush()
}

type table struct{ *tabwriter.Writer }

// writeRow replaces control characters, since an app can put them in an address or an error.
func (t table) writeRow(cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, cell)
	}
	_, _ = io.WriteString(t, strings.Join(cells, "\t")+"\n") // Flush reports a failure of the output.
}

func (t table) writeHeader(rowCount int, cells ...string) {
	if rowCount > 0 {
		t.writeRow()
		t.writeRow(cells...)
	}
}

func (t table) writeNodes(nodes []Node) {
	t.writeHeader(len(nodes), "NODE", "ALLOCATION", "GENERATION", "STATUS")
	for _, n := range nodes {
		t.writeRow(n.Name, fmt.Sprintf("%.8s", n.AllocationID), strconv.FormatUint(n.Generation, 10), formatStatus(n.Problems...))
	}
}

func (t table) writeRoutes(routes []Route) {
	t.writeHeader(len(routes), "SERVICE", "PROTOCOL", "ADDRESS", "DESTINATION", "HEALTHY", "STATUS")
	for _, r := range routes {
		healthyCount := "-"
		if r.HealthyInstances != nil {
			healthyCount = strconv.Itoa(*r.HealthyInstances)
		}
		var problems []string
		for _, p := range r.Problems {
			if len(p.Nodes) > 0 {
				p.Message += " (on " + formatNodes(p.Nodes) + ")"
			}
			problems = append(problems, p.Message)
		}
		address := fmt.Sprintf("%s:%d%s", strings.Join(r.Hosts, ","), r.Port, r.PathPrefix)
		t.writeRow(r.Service, r.Protocol, address, r.Destination, healthyCount, formatStatus(problems...))
	}
}

func (t table) writeInstances(r Route) {
	t.writeHeader(len(r.Instances), "INSTANCE", "NODES", "STATUS")
	for _, instance := range r.Instances {
		t.writeRow(instance.Address, formatNodes(instance.Nodes), cmp.Or(instance.Error, "gets traffic"))
	}
	if r.Note != "" && (len(r.Instances) > 0 || r.HealthyInstances == nil) {
		t.writeRow()
		t.writeRow(r.Note)
	}
}

func (t table) writeCertificates(certificates []Certificate) {
	t.writeHeader(len(certificates), "CERTIFICATE", "NODES", "STATUS")
	for _, c := range certificates {
		t.writeRow(c.Variable, formatNodes(c.Nodes), formatStatus(c.Error))
	}
}

func formatStatus(problems ...string) string { return cmp.Or(strings.Join(problems, "; "), "ok") }

// maxListedNodes limits the node names in one cell. The JSON has all of them.
const maxListedNodes = 3

func formatNodes(nodes []string) string {
	if len(nodes) > maxListedNodes {
		return fmt.Sprintf("%s and %d more", strings.Join(nodes[:maxListedNodes], ", "), len(nodes)-maxListedNodes)
	}
	return strings.Join(nodes, ", ")
}
