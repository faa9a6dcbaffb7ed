package document

import (
	"regexp"
	"strings"
)

var (
	yamlPlainPattern   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	yamlKeywordPattern = regexp.MustCompile(`^(?i:true|false|null|y|n|yes|no|on|off)$`)
)

// isPlainScalar reports whether YAML parses s without quotes as the same string.
func isPlainScalar(s string) bool {
	return yamlPlainPattern.MatchString(s) && !yamlKeywordPattern.MatchString(s)
}

func (yamlFormat) formatKey(name string) string {
	if isPlainScalar(name) {
		return name
	}
	return quoteString(name)
}

func (f yamlFormat) formatAssignment(planner *editPlanner, path []string, value *Node) string {
	key := f.formatKey(path[0])
	if planner.root.bracketed { // Quote keys so that a JSON file remains valid JSON.
		key = quoteString(path[0])
	}
	return key + ": " + planner.formatInline(wrapInTables(path[1:], value))
}

// formatBlock formats the entries of table in block style.
func (f yamlFormat) formatBlock(planner *editPlanner, table *Node, indent, indentUnit string) string {
	var lines strings.Builder
	for _, entry := range table.Children {
		lines.WriteString(indent + f.formatKey(entry.Key) + ":")
		switch {
		case len(entry.Children) == 0:
			lines.WriteString(" " + planner.formatInline(entry) + "\n")
		case entry.Kind == Table:
			lines.WriteString("\n" + f.formatBlock(planner, entry, indent+indentUnit, indentUnit))
		default:
			lines.WriteString("\n")
			for _, item := range entry.Children {
				text := planner.formatInline(item) + "\n"
				if item.Kind == Table {
					text = strings.TrimLeft(f.formatBlock(planner, item, indent+indentUnit+"  ", indentUnit), " ")
				}
				lines.WriteString(indent + indentUnit + "- " + text)
			}
		}
	}
	return lines.String()
}

func (f yamlFormat) proposeAdd(planner *editPlanner, parent *Node, relativePath []string, value *Node) []edit {
	indentWidth := f.inferIndentWidth(planner)
	depth := 0
	if len(parent.Children) > 0 {
		depth = planner.getColumn(parent.Children[0])
	} else if parent != planner.root {
		depth = planner.getColumn(parent) + indentWidth
	}
	lines := f.formatBlock(planner, wrapInTables(relativePath, value), strings.Repeat(" ", depth), strings.Repeat(" ", indentWidth))
	if parent == planner.root && len(parent.Children) == 0 {
		return []edit{planner.proposeAppend(lines)}
	}
	proposals := planner.proposeInsertAfter(parent.end, lines)
	if parent != planner.root {
		return append(proposals, planner.proposeInsertAfter(parent.keyEnd, lines)[0])
	}
	first := planner.getSourceLines(parent.Children[0].span).start
	return append(proposals, planner.proposeAppend(lines), edit{{span{first, first}, lines}})
}

// inferIndentWidth returns the indentation width of the file's nested tables, or 2 if there are none.
func (yamlFormat) inferIndentWidth(planner *editPlanner) int {
	for _, n := range planner.root.Children {
		if n.Kind == Table && !n.bracketed && len(n.Children) > 0 && planner.getColumn(n.Children[0]) > planner.getColumn(n) {
			return planner.getColumn(n.Children[0]) - planner.getColumn(n)
		}
	}
	return 2
}

func (planner *editPlanner) getColumn(n *Node) int {
	return n.start - findLineStart(planner.text, n.start)
}

func (yamlFormat) proposeDelete(planner *editPlanner, subtree, target *Node) edit {
	var e edit
	// For each ancestor that contains only target, delete the line of its key and preserve its comments.
	for ; subtree != target && !subtree.bracketed && subtree.Kind == Table; subtree = subtree.Children[0] {
		e = append(e, splice{planner.getSourceLines(span{subtree.start, subtree.keyEnd}), ""})
	}
	return append(e, splice{planner.getSourceLines(subtree.span), ""})
}

func (yamlFormat) proposeReplace(planner *editPlanner, old, value *Node) edit {
	if old.keyEnd > 0 && (old.null || old.Kind != Scalar && !old.bracketed) {
		return edit{planner.newSplice(span{old.keyEnd, old.end}, " "+planner.formatInline(value))}
	}
	return edit{planner.newSplice(span{old.valueStart, old.end}, planner.formatInline(value))}
}
