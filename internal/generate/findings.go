package generate

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A Finding is something that the output lacks, or that could not be read. It has keys and names, and no configured value.
type Finding struct {
	// Subject is the path of a setting, or a noun phrase for a part of the job.
	Subject string
	Message string
	// IsAccessControl is true if the subject restricts clients, or may do so.
	IsAccessControl bool
}

// String returns the finding as one line.
func (f Finding) String() string {
	if f.IsAccessControl {
		return "access control: " + f.Subject + ": " + f.Message
	}
	return "warning: " + f.Subject + ": " + f.Message
}

// A report collects distinct findings, in order.
type report struct{ findings []Finding }

func (r *report) warn(subject, format string, args ...any) {
	r.addFinding(false, subject, format, args...)
}

func (r *report) flagAccessControl(subject, format string, args ...any) {
	r.addFinding(true, subject, format, args...)
}

func (r *report) addFinding(isAccessControl bool, subject, format string, args ...any) {
	finding := Finding{toPrintable(subject), toPrintable(fmt.Sprintf(format, args...)), isAccessControl}
	if !slices.Contains(r.findings, finding) {
		r.findings = append(r.findings, finding)
	}
}

// toPrintable replaces placeholders, and control characters with which a name could alter a terminal's output.
func toPrintable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, replacePlaceholders(text, func(string) string { return "<computed>" }))
}
