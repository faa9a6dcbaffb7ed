package document

import (
	"regexp"
	"slices"
	"strings"
)

var tomlBareKeyPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func (tomlFormat) formatKey(name string) string {
	if tomlBareKeyPattern.MatchString(name) {
		return name
	}
	return quoteString(name)
}

func (f tomlFormat) formatDottedKey(path []string) string {
	keys := make([]string, len(path))
	for i, name := range path {
		keys[i] = f.formatKey(name)
	}
	return strings.Join(keys, ".")
}

func (f tomlFormat) formatAssignment(planner *editPlanner, path []string, value *Node) string {
	return f.formatDottedKey(path) + " = " + planner.formatInline(value)
}

// formatAssignments formats value as lines with dotted keys. Lists are inline, because "[[" is a common template
// delimiter.
func (f tomlFormat) formatAssignments(planner *editPlanner, indent string, path []string, value *Node) string {
	if value.Kind != Table || len(value.Children) == 0 && len(path) > 0 {
		return indent + f.formatAssignment(planner, path, value) + "\n"
	}
	var lines strings.Builder
	for _, entry := range value.Children {
		lines.WriteString(f.formatAssignments(planner, indent, append(slices.Clip(path), entry.Key), entry))
	}
	return lines.String()
}

func (f tomlFormat) proposeAdd(planner *editPlanner, parent *Node, relativePath []string, value *Node) []edit {
	path := append(parent.PathTo(), relativePath...)
	asSection := f.proposeAddSection(planner, parent, path, value)
	for _, s := range slices.Backward(planner.statements) {
		// An assignment is valid under the header of parent or next to its dotted keys.
		if parent == planner.root || !s.node.isWithin(parent) || !parent.isWithin(s.section) {
			continue
		}
		indent := getIndent(planner.text, s.start)
		asKeys := planner.proposeInsertAfter(s.end, f.formatAssignments(planner, indent, path[len(s.section.PathTo()):], value))
		if s.isHeader() && value.Kind == Table {
			return append(asSection, asKeys...)
		}
		return append(asKeys, asSection...)
	}
	return asSection
}

// proposeAddSection proposes inserting a blank line, a header and its assignments after the last section of parent, or
// else at the end of the file.
func (f tomlFormat) proposeAddSection(planner *editPlanner, parent *Node, path []string, value *Node) []edit {
	if value.Kind != Table {
		path, value = path[:len(path)-1], wrapInTables(path[len(path)-1:], value)
	}
	headerIndent, bodyIndent := f.inferIndents(planner, parent, len(path))
	lines := headerIndent + "[" + f.formatDottedKey(path) + "]\n" + f.formatAssignments(planner, bodyIndent, nil, value)
	if planner.source != "" {
		lines = "\n" + lines
	}
	var last *statement
	for i, s := range planner.statements {
		if s.node.isWithin(parent) || last != nil && s.section == last.section {
			last = &planner.statements[i]
		}
	}
	if last == nil {
		return []edit{planner.proposeAppend(lines)}
	}
	return append(planner.proposeInsertAfter(last.end, "\n"+strings.TrimPrefix(lines, "\n")), planner.proposeAppend(lines))
}

// inferIndents returns the indentation of the existing header that is most similar to the new one, and of the statement
// that follows it.
func (tomlFormat) inferIndents(planner *editPlanner, parent *Node, depth int) (header, body string) {
	referenceIndex := slices.IndexFunc(planner.statements, statement.isHeader)
	if referenceIndex < 0 {
		return "", ""
	}
	for i, s := range planner.statements {
		if parent != planner.root && s.isHeader() && s.node.isWithin(parent) && len(s.node.PathTo()) <= depth {
			referenceIndex = i
		}
	}
	header = getIndent(planner.text, planner.statements[referenceIndex].start)
	if referenceIndex+1 == len(planner.statements) {
		return header, header
	}
	return header, getIndent(planner.text, planner.statements[referenceIndex+1].start)
}

func (tomlFormat) proposeDelete(planner *editPlanner, subtree, _ *Node) edit {
	var e edit
	for _, s := range planner.statements {
		if !s.node.isWithin(subtree) {
			continue
		}
		lines := planner.getSourceLines(s.span)
		if s.isHeader() && lines.start > 0 {
			previousLine := findLineStart(planner.source, lines.start-1)
			if strings.TrimSpace(planner.source[previousLine:lines.start]) == "" {
				lines.start = previousLine
			}
		}
		e = append(e, splice{lines, ""})
	}
	return e
}

func (tomlFormat) proposeReplace(planner *editPlanner, old, value *Node) edit {
	if old.valueStart == 0 {
		return nil
	}
	return edit{planner.newSplice(span{old.valueStart, old.end}, planner.formatInline(value))}
}
