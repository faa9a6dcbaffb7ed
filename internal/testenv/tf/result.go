package tf

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// Result is the outcome of a Terraform command.
type Result struct {
	Err            error // Nil if the exit code is 0. Otherwise its message includes the diagnostics.
	Stdout, Stderr string
	Errors         Diagnostics
	Warnings       Diagnostics
	Outputs        map[string]Output // Outputs printed by apply, which omits sensitive values.
	Changes        []string          // Planned changes, sorted, such as "update ingress_service.db".
}

// Diagnostic is a Terraform error or warning.
type Diagnostic struct {
	tfjson.Diagnostic
	Address string `json:"address"` // Resource address, or "" if the diagnostic has none.
}

// Code returns the configuration line that the diagnostic refers to, such as "port = 3000".
func (d Diagnostic) Code() string {
	if d.Snippet == nil {
		return ""
	}
	return strings.Join(strings.Fields(d.Snippet.Code), " ")
}

// Attribute returns the name of the attribute that the diagnostic refers to, or "" if it refers to a block.
func (d Diagnostic) Attribute() string {
	if d.Snippet == nil {
		return ""
	}
	before := d.Snippet.Code[:min(d.Snippet.HighlightStartOffset, len(d.Snippet.Code))]
	if names := assignmentPattern.FindAllStringSubmatch(before, -1); names != nil {
		return names[len(names)-1][1]
	}
	return ""
}

var assignmentPattern = regexp.MustCompile(`(\w+)\s*=`)

func (d Diagnostic) String() string {
	return fmt.Sprintf("%s: %s\n  at: %s %s\n%s\n", d.Severity, d.Summary, d.Address, d.Code(), d.Detail)
}

// Diagnostics is a list of diagnostics in output order.
type Diagnostics []Diagnostic

// Find returns the first diagnostic with the given summary.
func (ds Diagnostics) Find(summary string) (Diagnostic, bool) {
	if i := slices.IndexFunc(ds, func(d Diagnostic) bool { return d.Summary == summary }); i >= 0 {
		return ds[i], true
	}
	return Diagnostic{}, false
}

// String returns the formatted diagnostics, or standard output and standard error if there are none.
func (r Result) String() string {
	var text strings.Builder
	for _, d := range slices.Concat(r.Errors, r.Warnings) {
		text.WriteString(d.String())
	}
	if text.Len() == 0 {
		return r.Stdout + r.Stderr
	}
	return text.String()
}

// message is one line of Terraform's machine-readable output.
type message struct {
	Type       string            `json:"type"`
	Diagnostic Diagnostic        `json:"diagnostic"`
	Outputs    map[string]Output `json:"outputs"`
	Change     struct {
		Action   string `json:"action"`
		Resource struct {
			Addr string `json:"addr"`
		} `json:"resource"`
	} `json:"change"`
}

func parseResult(stdout, stderr string) Result {
	r := Result{Stdout: stdout, Stderr: stderr}
	var nonJSONOutput strings.Builder
	for line := range strings.Lines(stdout) {
		var m message
		if json.Unmarshal([]byte(line), &m) != nil {
			nonJSONOutput.WriteString(line)
			continue
		}
		switch m.Type {
		case "diagnostic":
			r.addDiagnostic(m.Diagnostic)
		case "outputs":
			r.Outputs = m.Outputs
		case "planned_change":
			r.Changes = append(r.Changes, m.Change.Action+" "+m.Change.Resource.Addr)
		}
	}
	slices.Sort(r.Changes)

	// `terraform validate -json` prints a single multi-line JSON document.
	var validation struct{ Diagnostics Diagnostics }
	_ = json.Unmarshal([]byte(nonJSONOutput.String()), &validation)
	for _, d := range validation.Diagnostics {
		r.addDiagnostic(d)
	}

	// `terraform import` has no -json flag. With color enabled, it delimits each diagnostic with box-drawing
	// characters.
	plainText := ansiColorPattern.ReplaceAllString(nonJSONOutput.String()+stderr, "")
	for _, match := range boxedDiagnosticPattern.FindAllStringSubmatch(plainText, -1) {
		r.addDiagnostic(Diagnostic{Diagnostic: tfjson.Diagnostic{
			Severity: tfjson.DiagnosticSeverity(strings.ToLower(match[1])),
			Summary:  match[2],
			Detail:   strings.Join(strings.Fields(strings.ReplaceAll(match[3], "│", "")), " "),
		}})
	}
	return r
}

var (
	ansiColorPattern       = regexp.MustCompile("\x1b\\[[0-9;]*m")
	boxedDiagnosticPattern = regexp.MustCompile(`╷\n│ (Error|Warning): (.*)\n([^╵]*)╵`)
)

func (r *Result) addDiagnostic(d Diagnostic) {
	switch {
	case d.Severity == tfjson.DiagnosticSeverityError:
		r.Errors = append(r.Errors, d)
	case d.Summary != "Provider development overrides are in effect":
		r.Warnings = append(r.Warnings, d)
	}
}
