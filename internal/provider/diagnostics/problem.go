// Package diagnostics converts the errors of the packages below the provider to Terraform diagnostics, and formats the
// warnings that several resources share.
package diagnostics

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
)

// A Problem is the text of a diagnostic, without a severity. Detail states the cause and then the next step.
type Problem struct {
	Summary   string
	attribute string // empty if the problem has no attribute path
	Detail    string
}

// New returns a problem for the given root attribute, or without an attribute path if attribute is "".
func New(summary, attribute, format string, args ...any) *Problem {
	return &Problem{summary, attribute, fmt.Sprintf(format, args...)}
}

// AsError returns p as an error diagnostic.
func (p *Problem) AsError() diag.Diagnostic {
	return p.withAttributePath(diag.NewErrorDiagnostic(p.Summary, p.Detail))
}

// AsWarning returns p as a warning diagnostic.
func (p *Problem) AsWarning() diag.Diagnostic {
	return p.withAttributePath(diag.NewWarningDiagnostic(p.Summary, p.Detail))
}

// AsErrorIf returns an error if isNew is true, for a value being created or changed, and a warning for a value that is
// already deployed.
func (p *Problem) AsErrorIf(isNew bool) diag.Diagnostic {
	if isNew {
		return p.AsError()
	}
	return p.AsWarning()
}

func (p *Problem) withAttributePath(d diag.Diagnostic) diag.Diagnostic {
	if p.attribute == "" {
		return d
	}
	return diag.WithPath(path.Root(p.attribute), d)
}

// toResourceLabel converts name, which may be empty or start with a digit, to a valid Terraform resource label.
func toResourceLabel(name string) string {
	switch {
	case name == "":
		return "this"
	case name[0] >= '0' && name[0] <= '9':
		return "_" + name
	}
	return name
}

// maxListedItems is the maximum number of list items in a diagnostic.
const maxListedItems = 20

// JoinNames joins list with commas, and replaces the items beyond [maxListedItems] with their count.
func JoinNames(list []string) string {
	if len(list) > maxListedItems {
		return fmt.Sprintf("%s and %d more", strings.Join(list[:maxListedItems], ", "), len(list)-maxListedItems)
	}
	return strings.Join(list, ", ")
}

// joinLines is like [JoinNames], with one item per line.
func joinLines(list []string) string {
	if len(list) > maxListedItems {
		return fmt.Sprintf("%s\n  and %d more", strings.Join(list[:maxListedItems], "\n"), len(list)-maxListedItems)
	}
	return strings.Join(list, "\n")
}

// NoEffectSummary is the summary for a setting that is accepted but ignored.
const NoEffectSummary = "Setting has no effect"

// Is reports whether err is, or wraps, an error of type E.
func Is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// LoginAdvice is the next step after client.ErrLogin.
const LoginAdvice = "Check auth_jwt, and that the auth method and its binding rules accept this run's JWT."
