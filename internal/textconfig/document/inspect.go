package document

import (
	"regexp"
	"strings"
)

// placeholderPattern also matches the placeholder of a generated line in a multi-line string, which starts with "#".
var placeholderPattern = regexp.MustCompile(`[1#]` + placeholderMarker + `\d{8}`)

// NewPlaceholder returns the placeholder that stands for expression; see [IsKnown].
func NewPlaceholder(expression string) string { return newPlaceholder(expression) }

// FindPlaceholders returns the start and end offsets of each placeholder in text.
func FindPlaceholders(text string) [][]int { return placeholderPattern.FindAllStringIndex(text, -1) }

// IsNull reports whether n is a YAML null, which Traefik ignores.
func (n *Node) IsNull() bool { return n != nil && n.null }

// IsLiteral reports whether a file has n as a number or a boolean. It is false for every flag.
func (n *Node) IsLiteral() bool { return n != nil && n.literal }

// IsComplete reports whether the tree has everything that the template can render. Unlike [File.IsPartial], it also
// considers else branches, and generated lines inside a list.
func (f *File) IsComplete() bool {
	return !f.IsPartial() && f.primary.omissionCount <= countGeneratedLines(f.Root())
}

// countGeneratedLines returns the number of generated lines that multi-line strings below n retain as placeholders.
func countGeneratedLines(n *Node) int {
	count := strings.Count(n.Value, "#"+placeholderMarker)
	for _, child := range n.Children {
		count += countGeneratedLines(child)
	}
	return count
}

// A RenderedText is the output of a template, with a placeholder for each value that is computed when the task starts.
type RenderedText struct {
	Text string
	// HasBranches is true if the template has a loop or a condition, and HasOmissions if it can render lines that Text lacks.
	HasBranches, HasOmissions bool
}

// Render evaluates a template of any format. Conditions are true, and loops run once.
func Render(text string, lookup LookupFunc, delimiters Delimiters) (RenderedText, error) {
	if len(text) > MaxSize {
		return RenderedText{}, ErrTooLarge
	}
	r, err := (&rendering{text: text}).render(delimiters, takeAllBranches, lookup)
	if err != nil {
		return RenderedText{}, err
	}
	return RenderedText{Text: r.text, HasBranches: r.blockCount > 0, HasOmissions: r.omissionCount > 0}, nil
}
