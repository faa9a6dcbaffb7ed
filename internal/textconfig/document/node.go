package document

import (
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a [Node].
type Kind int

// Values of [Kind]. YAML null is represented as an empty table.
const (
	Table Kind = iota
	List
	Scalar
)

// A Node is a value and its key. The key of a list item is its index. A nil *Node represents an absent value and is
// safe to search and read.
type Node struct {
	Key      string
	Kind     Kind
	Value    string
	Children []*Node

	parent         *Node
	depth          int
	index          *keyIndex // set only for large tables
	null           bool
	literal        bool     // parsed as a number or a boolean
	previousValues []string // earlier values of a repeated flag
	conditional    bool     // defined at least partly inside a template loop or condition
	variesByBranch bool     // has a different value in the takeNoBranches rendering

	// Output format of a new scalar.
	unquoted         bool
	variable, suffix string

	// Offsets in the rendered text.
	span              // from the start of the key to the end of the value
	valueStart int    // start of the value
	keyEnd     int    // offset after the YAML colon or TOML header, otherwise 0
	keySpans   []span // every occurrence of the key
	bracketed  bool   // uses inline syntax, {...} or [...]
}

type span struct{ start, end int }

// NewString returns a string scalar.
func NewString(s string) *Node { return &Node{Kind: Scalar, Value: s} }

// NewInt returns an integer scalar.
func NewInt(i int) *Node { return NewLiteral(strconv.Itoa(i)) }

// NewLiteral returns an unquoted scalar. text is a number or boolean in JSON syntax.
func NewLiteral(text string) *Node { return &Node{Kind: Scalar, Value: text, unquoted: true} }

// NewVariable returns a string scalar that is serialized as a reference to the environment variable name followed by
// suffix. value is the value of that variable.
func NewVariable(name, value, suffix string) *Node {
	return &Node{Kind: Scalar, Value: value + suffix, variable: name, suffix: suffix}
}

// NewStringList returns a list of string scalars.
func NewStringList(items ...string) *Node {
	list := NewList()
	for _, item := range items {
		list.appendChild(NewString(item))
	}
	return list
}

// NewList returns a list of items.
func NewList(items ...*Node) *Node {
	list := &Node{Kind: List}
	for _, item := range items {
		list.appendChild(item)
	}
	return list
}

// NewTable returns an empty table.
func NewTable() *Node { return &Node{} }

// WithEntry adds value under key to the newly constructed table n, and returns n.
func (n *Node) WithEntry(key string, value *Node) *Node {
	value.Key = key
	n.appendChild(value)
	return n
}

// Find returns the first node at the path fields below n, or nil. Keys are case-insensitive, as in Traefik, so one file
// may contain several case variants of a table.
func (n *Node) Find(fields ...string) *Node {
	if matches := n.findAll(fields); len(matches) > 0 {
		return matches[0]
	}
	return nil
}

// Entries returns the non-null children of the table or list at fields, across all case variants of that path.
func (n *Node) Entries(fields ...string) []*Node {
	var entries []*Node
	for _, table := range n.findAll(fields) {
		for _, entry := range table.Children {
			if !entry.null {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func (n *Node) findAll(fields []string) []*Node {
	if n == nil {
		return nil
	}
	if len(fields) == 0 {
		return []*Node{n}
	}
	var matches []*Node
	for _, child := range n.findChildrenIgnoreCase(fields[0]) {
		matches = append(matches, child.findAll(fields[1:])...)
	}
	return matches
}

// PathTo returns the path from the root to fields below n. Keys that exist use the document's letter case.
func (n *Node) PathTo(fields ...string) []string {
	for i := len(fields); i > 0; i-- {
		if found := n.Find(fields[:i]...); found != nil {
			return append(found.PathTo(), fields[i:]...)
		}
	}
	var path []string
	for ; n.parent != nil; n = n.parent {
		path = append(path, n.Key)
	}
	slices.Reverse(path)
	return slices.Clip(append(path, fields...))
}

// Text returns the value of a scalar, or "". The result may contain placeholders; see [IsKnown].
func (n *Node) Text() string {
	switch {
	case n == nil:
		return ""
	case n.variesByBranch:
		return newPlaceholder(n.Value)
	}
	return n.Value
}

// Texts returns the items of a list, or the comma-separated parts of a scalar.
func (n *Node) Texts() []string {
	if n == nil {
		return nil
	}
	var texts []string
	for _, item := range n.Children {
		texts = append(texts, item.Text())
	}
	for _, value := range append(slices.Clip(n.previousValues), n.Text()) {
		for part := range strings.SplitSeq(value, ",") {
			if part = strings.TrimSpace(part); part != "" {
				texts = append(texts, part)
			}
		}
	}
	return texts
}

// IsEnabled reports whether n is present and is neither null nor false.
func (n *Node) IsEnabled() bool { return n != nil && !n.null && !strings.EqualFold(n.Value, "false") }

// HasConditionalPart reports whether n or any descendant is defined inside a template loop or condition.
func (n *Node) HasConditionalPart() bool {
	return n != nil && (n.conditional || n.variesByBranch || slices.ContainsFunc(n.Children, (*Node).HasConditionalPart))
}

// IsConditional reports whether n exists only if a template loop or condition is taken.
func (n *Node) IsConditional() bool { return n != nil && n.conditional }

// CollectValues returns the scalar values and list items of every descendant of n whose key is in fields.
func (n *Node) CollectValues(fields ...string) []string { return n.appendValues(nil, fields) }

func (n *Node) appendValues(texts, fields []string) []string {
	if n == nil {
		return texts
	}
	for _, child := range n.Children {
		texts = child.appendValues(texts, fields)
		if slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, child.Key) }) {
			texts = append(texts, child.Texts()...)
		}
	}
	return texts
}

func (n *Node) lastChild() *Node { return n.Children[len(n.Children)-1] }

// findDeepest returns the deepest existing node on the case-sensitive path, and the unmatched remainder of path.
func (n *Node) findDeepest(path []string) (deepest *Node, rest []string) {
	for ; len(path) > 0 && n.getChild(path[0]) != nil; path = path[1:] {
		n = n.getChild(path[0])
	}
	return n, path
}

func (n *Node) isWithin(ancestor *Node) bool {
	return n != nil && (n == ancestor || n.parent.isWithin(ancestor))
}

// findBracketedAncestor returns the nearest of n and its ancestors that uses inline syntax, or nil.
func (n *Node) findBracketedAncestor() *Node {
	for n != nil && !n.bracketed {
		n = n.parent
	}
	return n
}

// wrapInTables returns a shallow copy of value nested in one table per key of path.
func wrapInTables(path []string, value *Node) *Node {
	copied := *value
	value = &copied
	for _, key := range slices.Backward(path) {
		value = NewTable().WithEntry(key, value)
	}
	return value
}
