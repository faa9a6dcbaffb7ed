package editor_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// testingT is the subset of methods shared by testing.TB and *rapid.T.
type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A sampleConfig is parsed from sections that each start with a line "-- name --". The name is "args", "env", "vars",
// "opaque" (external paths), "routes" (the expected routes), or the paths of a template followed by optional
// delimiters.
type sampleConfig struct {
	name    string
	process editor.Process
	routes  string
}

var sectionHeaderPattern = regexp.MustCompile(`(?m)^-- (.+) --\n`)

func parseFixture(text string) sampleConfig {
	var f sampleConfig
	p := &f.process
	bodies := sectionHeaderPattern.Split(text, -1)[1:]
	for i, header := range sectionHeaderPattern.FindAllStringSubmatch(text, -1) {
		lines := strings.FieldsFunc(bodies[i], func(r rune) bool { return r == '\n' })
		pairs := map[string]string{}
		for _, line := range lines {
			name, value, _ := strings.Cut(line, "=")
			pairs[name] = value
		}
		switch header[1] {
		case "args":
			p.Args = lines
		case "opaque":
			p.ExternalPaths = lines
		case "env":
			p.Env = pairs
		case "vars":
			p.Vars = pairs
		case "routes":
			f.routes = bodies[i]
		default:
			file := editor.File{Paths: strings.Fields(header[1]), Text: bodies[i]}
			if n := len(file.Paths); !strings.HasPrefix(file.Paths[n-1], "/") {
				file.Paths, file.LeftDelim, file.RightDelim = file.Paths[:n-2], file.Paths[n-2], file.Paths[n-1]
			}
			p.Files = append(p.Files, file)
		}
	}
	return f
}

// parseProcess parses a fixture embedded in Go source, in which ´ represents a backtick.
func parseProcess(text string) editor.Process {
	return parseFixture(strings.ReplaceAll(text, "´", "`")).process
}

// loadFixtures returns a managed Traefik followed by the fixtures in testdata.
func loadFixtures(t testingT) []sampleConfig {
	t.Helper()
	fixtures := []sampleConfig{{
		name:    "managed",
		process: editor.New(editor.Settings{AdminPort: 8082}),
		routes:  "ingress_admin 8082 http: its router's service is not in the job's files\n",
	}}
	names, _ := filepath.Glob("testdata/*.txt")
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatalf("%v", err)
		}
		f := parseFixture(string(text))
		f.name = strings.TrimSuffix(filepath.Base(name), ".txt")
		fixtures = append(fixtures, f)
	}
	return fixtures
}

func loadProcess(t *testing.T, name string) editor.Process {
	t.Helper()
	fixtures := loadFixtures(t)
	return fixtures[slices.IndexFunc(fixtures, func(f sampleConfig) bool { return f.name == name })].process
}

// formatVariants change the formatting of a file without changing its meaning.
var formatVariants = map[string]func(string) string{
	"unchanged":        func(s string) string { return s },
	"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
	"byte order mark":  func(s string) string { return "\ufeff" + s },
	"trailing spaces":  func(s string) string { return strings.ReplaceAll(s, "\"\n", "\" \t\n") + "\n\n  " },
	"tabs":             strings.NewReplacer(" = ", "\t=\t", ", ", ",\t").Replace,
	"mixed case":       strings.NewReplacer("entryPoints", "ENTRYPOINTS", "routers", "Routers", "address", "Address").Replace,
}

func transformFiles(p editor.Process, transform func(string) string) editor.Process {
	p = cloneProcess(p)
	for i := range p.Files {
		p.Files[i].Text = transform(p.Files[i].Text)
	}
	return p
}

func cloneProcess(p editor.Process) editor.Process {
	p.Args = slices.Clone(p.Args)
	p.Files = slices.Clone(p.Files)
	p.Vars = maps.Clone(p.Vars)
	return p
}

func mustListRoutes(t testingT, p editor.Process) map[string]editor.Route {
	t.Helper()
	routes, err := editor.ListRoutes(p)
	if err != nil {
		t.Fatalf("Routes: %v\n%s", err, formatProcess(p))
	}
	byName := map[string]editor.Route{}
	for _, r := range routes {
		byName[r.EntryPoint] = r
	}
	return byName
}

func mustPutRoute(t testingT, p editor.Process, currentName string, r editor.Route) editor.Process {
	t.Helper()
	before := cloneProcess(p)
	edited, err := editor.PutRoute(p, currentName, r)
	if err != nil {
		t.Fatalf("Put(%q, %+v): %v\n%s", currentName, r, err, formatProcess(p))
	}
	requireEqual(t, "Put's argument", before, p)
	return edited
}

func mustRemoveRoute(t testingT, p editor.Process, name string) editor.Process {
	t.Helper()
	before := cloneProcess(p)
	edited, err := editor.RemoveRoute(p, name)
	if err != nil {
		t.Fatalf("Remove(%q): %v\n%s", name, err, formatProcess(p))
	}
	requireEqual(t, "Remove's argument", before, p)
	return edited
}

func requireEqual[T any](t testingT, description string, expected, got T) {
	t.Helper()
	if diff := cmp.Diff(expected, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-expected +got):\n%s", description, diff)
	}
}

// formatProcess returns the arguments and files of p as text.
func formatProcess(p editor.Process) string {
	var b strings.Builder
	for _, arg := range p.Args {
		b.WriteString(arg + "\n")
	}
	for _, f := range p.Files {
		b.WriteString("-- " + f.Paths[0] + " --\n" + f.Text + "\n")
	}
	return b.String()
}

// formatRoutes returns one line per route, omitting zero fields.
func formatRoutes(routes []editor.Route) string {
	var b strings.Builder
	for _, r := range routes {
		b.WriteString(r.EntryPoint)
		for _, field := range []string{
			fmt.Sprint(" ", r.Port), fmt.Sprint(" ", r.Protocol), fmt.Sprint(" ", r.UpstreamPort),
			fmt.Sprint(" timeout=", r.ReadTimeout), fmt.Sprint(" drain=", r.DrainTimeout),
			fmt.Sprint(" trusted=", r.TrustedCIDRs), fmt.Sprint(" allowed=", r.AllowedCIDRs), ": " + r.IncompleteReason,
		} {
			if !zeroFieldPattern.MatchString(field) {
				b.WriteString(field)
			}
		}
		b.WriteString("\n")
	}
	return b.String()
}

var zeroFieldPattern = regexp.MustCompile(`(^:? 0?|=0s|=\[\])$`)

// diffProcesses returns the non-empty lines that were deleted and inserted, using a longest common subsequence.
func diffProcesses(before, after editor.Process) string {
	a, b := strings.Split(formatProcess(before), "\n"), strings.Split(formatProcess(after), "\n")
	lcsLengths := make([][]int, len(a)+1)
	for i := len(a); i >= 0; i-- {
		lcsLengths[i] = make([]int, len(b)+1)
		for j := len(b) - 1; j >= 0 && i < len(a); j-- {
			lcsLengths[i][j] = max(lcsLengths[i+1][j], lcsLengths[i][j+1])
			if a[i] == b[j] {
				lcsLengths[i][j] = lcsLengths[i+1][j+1] + 1
			}
		}
	}
	var diff strings.Builder
	writeLine := func(sign, line string) {
		if line != "" {
			diff.WriteString("\n" + sign + line)
		}
	}
	for i, j := 0, 0; i < len(a) || j < len(b); {
		switch {
		case i < len(a) && j < len(b) && a[i] == b[j]:
			i, j = i+1, j+1
		case i < len(a) && (j == len(b) || lcsLengths[i+1][j] >= lcsLengths[i][j+1]):
			writeLine("-", a[i])
			i++
		default:
			writeLine("+", b[j])
			j++
		}
	}
	return strings.ReplaceAll(diff.String(), "`", "´")
}
