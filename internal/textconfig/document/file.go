package document

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Format is the syntax of a file.
type Format interface {
	fmt.Stringer
	parse(text string) (*tree, error)
	formatKey(name string) string
	// formatAssignment formats path and value as an entry of an inline table.
	formatAssignment(planner *editPlanner, path []string, value *Node) string
	// proposeAdd, proposeDelete and proposeReplace generate edits outside inline tables and lists. proposeDelete
	// removes subtree, which contains only target.
	proposeAdd(planner *editPlanner, parent *Node, rest []string, value *Node) []edit
	proposeDelete(planner *editPlanner, subtree, target *Node) edit
	proposeReplace(planner *editPlanner, old, value *Node) edit
}

// Supported formats. JSON is parsed as YAML.
var (
	TOML Format = tomlFormat{}
	YAML Format = yamlFormat{}
)

type tree struct {
	root       *Node
	statements []statement // TOML only
	aliasBytes int         // bytes added by expanding YAML aliases
	// redefinesTable is true if both a header and dotted keys define one TOML table, which only some parsers allow.
	redefinesTable bool
}

// A renderedTree is the parse tree of a file rendered with one branchMode.
type renderedTree struct {
	*rendering
	*tree
}

// A File is a TOML or YAML document that is also a Go template.
type File struct {
	format      Format
	passes      []Delimiters
	lookup      LookupFunc
	bom, source string

	branchMode branchMode
	primary    *renderedTree
	fallback   *renderedTree // rendered with takeNoBranches; nil if there are no branches or that rendering does not parse
}

// Parse parses text after one template pass for each element of passes, which must not be empty.
func Parse(text string, format Format, lookup LookupFunc, passes ...Delimiters) (*File, error) {
	source := strings.TrimPrefix(text, "\ufeff")
	f := &File{format: format, passes: passes, lookup: lookup, bom: text[:len(text)-len(source)]}
	var err error
	for f.branchMode = range takeNoBranches + 1 {
		if err = f.loadSource(source); err == nil {
			return f, nil
		} else if isLimitError(err) {
			break
		}
	}
	return nil, err
}

func (f *File) loadSource(source string) (err error) {
	f.source = source
	f.fallback = nil
	if f.primary, err = f.renderAndParse(f.branchMode); err != nil || f.primary.blockCount == 0 {
		return err
	}
	var fallbackNode *Node
	if fallback, err := f.renderAndParse(takeNoBranches); err == nil {
		f.fallback = fallback
		fallbackNode = fallback.root
	} else if isLimitError(err) {
		return err
	}
	f.primary.annotateConditionals(f.primary.root, fallbackNode)
	return nil
}

func (f *File) renderAndParse(mode branchMode) (*renderedTree, error) {
	if len(f.source) > MaxSize {
		return nil, ErrTooLarge
	}
	r := &rendering{text: f.source}
	for _, delimiters := range f.passes {
		var err error
		if r, err = r.render(delimiters, mode, f.lookup); err != nil {
			return nil, err
		}
	}
	t, err := f.format.parse(r.text)
	if offset, ok := errors.AsType[syntaxError](err); ok {
		line := 1 + strings.Count(f.source[:r.mapStartOffset(int(offset))], "\n")
		return nil, fmt.Errorf("%w as %s, near line %d", ErrSyntax, f.format, line)
	} else if isLimitError(err) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w as %s", ErrSyntax, f.format)
	}
	return &renderedTree{r, t}, nil
}

// A syntaxError is the byte offset at which parsing failed. The parser's message is discarded, because it may quote a
// secret.
type syntaxError int

func (syntaxError) Error() string { return ErrSyntax.Error() }

// annotateConditionals flags the nodes of n that depend on a template loop or condition. fallbackNode is the
// corresponding node in the takeNoBranches rendering, or nil.
func (v *renderedTree) annotateConditionals(n, fallbackNode *Node) {
	if n.Kind == Scalar {
		n.conditional = v.isConditional(n.span)
		n.variesByBranch = n.conditional && fallbackNode != nil && fallbackNode.Value != n.Value && n.parent.Kind != List
	} else {
		n.conditional = len(n.keySpans) > 0 && !slices.ContainsFunc(n.keySpans, func(s span) bool { return !v.isConditional(s) })
	}
	for _, child := range n.Children {
		var fallbackChild *Node
		if fallbackNode != nil {
			fallbackChild = fallbackNode.getChild(child.Key)
		}
		v.annotateConditionals(child, fallbackChild)
	}
}

// Text returns the source of f with all edits applied.
func (f *File) Text() string { return f.bom + f.source }

// Size implements [Document].
func (f *File) Size() int {
	size := max(len(f.source), f.primary.getSize())
	if f.fallback != nil {
		size = max(size, f.fallback.getSize())
	}
	return size
}

func (v *renderedTree) getSize() int { return len(v.text) + v.aliasBytes }

// Root implements [Document].
func (f *File) Root() *Node { return f.primary.root }

// IsPartial implements [Document].
func (f *File) IsPartial() bool {
	return f.primary.partial || f.branchMode == takeNoBranches || f.fallback != nil && f.fallback.partial
}

// Set implements [Document].
func (f *File) Set(path []string, value *Node) error {
	old, rest := f.Root().findDeepest(path)
	planner := f.newEditPlanner()
	c := change{path: path, value: value}
	switch {
	case len(rest) > 0 && old.Kind == Scalar && !IsKnown(old.Value):
		return ErrComputed
	case len(rest) > 0 && old.Kind != Table:
		return ErrLayout
	case len(rest) > 0:
		return f.applyFirstValid(planner, c, old, planner.proposeAdd(old, rest, value))
	case value.Kind == Table:
		return mergeTable(f, path, value)
	case old.HasConditionalPart():
		return ErrConditional
	}
	return f.applyFirstValid(planner, c, old, planner.proposeReplace(old, value))
}

// Delete implements [Document].
func (f *File) Delete(path []string) error {
	target, rest := f.Root().findDeepest(path)
	if len(rest) > 0 {
		return nil
	}
	if target.HasConditionalPart() {
		return ErrConditional
	}
	planner := f.newEditPlanner()
	subtree := target
	for subtree.parent.parent != nil && f.isOnlyChild(subtree) && !planner.wasEmpty(subtree.parent) {
		subtree = subtree.parent
	}
	proposals := planner.proposeDelete(subtree, target)
	if f.isOnlyChild(subtree) && planner.wasEmpty(subtree.parent) {
		marker := span{subtree.parent.keyEnd, subtree.parent.keyEnd + len(emptyTableMarker)}
		for i := range proposals {
			proposals[i] = append(proposals[i], planner.newSplice(marker, ""))
		}
	}
	return f.applyFirstValid(planner, change{path: path}, target, proposals)
}

// isOnlyChild reports whether n has no sibling in either the primary or the fallback rendering.
func (f *File) isOnlyChild(n *Node) bool {
	if f.fallback != nil {
		if parent, rest := f.fallback.root.findDeepest(n.parent.PathTo()); len(rest) == 0 && len(parent.Children) > 1 {
			return false
		}
	}
	return len(n.parent.Children) == 1
}

// Rename implements [Document].
func (f *File) Rename(path []string, key string) error {
	target, rest := f.Root().findDeepest(path)
	if len(rest) > 0 || target.parent.getChild(key) != nil {
		return ErrLayout
	}
	if target.HasConditionalPart() {
		return ErrConditional
	}
	planner := f.newEditPlanner()
	var proposal edit
	for _, keySpan := range target.keySpans {
		proposal = append(proposal, planner.newSplice(keySpan, f.format.formatKey(key)))
	}
	return f.applyFirstValid(planner, change{path: path, newKey: key}, target, []edit{proposal})
}

// applyFirstValid applies the first proposal whose only effect is c, in both the primary and the fallback rendering.
func (f *File) applyFirstValid(planner *editPlanner, c change, anchorNode *Node, proposals []edit) error {
	if f.IsPartial() {
		return ErrPartial
	}
	rejection := ErrLayout
	if anchorNode.HasConditionalPart() {
		rejection = ErrConditional
	}
	for _, proposal := range proposals {
		if slices.ContainsFunc(proposal, func(s splice) bool { return !IsKnown(s.text) }) {
			rejection = ErrComputed
			continue
		}
		source, ok := planner.applyEdit(proposal)
		if !ok {
			continue
		}
		next := *f
		if err := next.loadSource(source); isLimitError(err) {
			return wrapPostEditError(err)
		} else if err == nil && f.isValidEdit(&next, c) {
			*f = next
			return nil
		}
	}
	return rejection
}

func (f *File) isValidEdit(next *File, c change) bool {
	isValid := func(before, after *renderedTree) bool {
		return after != nil && before.blockCount == after.blockCount && !after.partial &&
			c.isOnlyDifference(before.root, after.root, func(key string) string { return key }) &&
			(!after.redefinesTable || before.redefinesTable)
	}
	if node, _ := next.Root().findDeepest(c.path); c.value != nil && node.HasConditionalPart() {
		return false
	}
	return isValid(f.primary, next.primary) && (f.fallback == nil || isValid(f.fallback, next.fallback))
}
